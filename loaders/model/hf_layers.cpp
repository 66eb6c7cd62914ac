#include "loaders/model/hf_layers.hpp"

#include "loaders/model/common_config.hpp"

namespace tenon {
namespace {

uint32_t read_window(const ConfigReader& settings, const LayerPattern& pattern) {
  if (!pattern.enabled_by.empty() && settings.flag(pattern.enabled_by) != true) return 0;
  return settings.integer(pattern.window_key, 1, max_positions).value_or(0);
}

}  // namespace

void read_layer_types(const ConfigReader& settings, const LayerPattern& pattern,
                      ModelConfig& model) {
  const bool is_hybrid = pattern.type == LayerPattern::Type::linear_attention;
  const std::string_view other_type = is_hybrid ? linear_attention : sliding_attention;
  const uint32_t window = is_hybrid ? 0 : read_window(settings, pattern);
  const auto implied_type = [&](uint32_t layer) {
    if (!is_hybrid && window == 0) return full_attention;
    const bool is_included =
        pattern.includes == nullptr || pattern.includes(settings, model, layer);
    return is_included ? other_type : full_attention;
  };

  const auto listed = settings.texts("layer_types", model.layers);
  for (uint32_t layer = 0; layer < model.layers; ++layer) {
    const std::string_view type = listed ? (*listed)[layer] : implied_type(layer);
    if (type != full_attention && type != other_type) {
      settings.refuse("layer_types", fmt::format("there is no support for {} layers", type));
    }
    if (type == sliding_attention && window == 0) {
      settings.reject("layer_types", "free of sliding layers while no sliding_window is in use");
    }
    model.windows.push_back(type == sliding_attention ? window : 0);
    if (is_hybrid) model.recurrent.push_back(type == linear_attention);
  }
}

}  // namespace tenon
