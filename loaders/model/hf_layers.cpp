#include "loaders/model/hf_layers.hpp"

#include "loaders/model/common_config.hpp"

namespace tenon {
namespace {

uint32_t read_window(const ConfigReader& settings, const LayerPattern& pattern) {
  if (pattern.type == LayerPattern::Type::linear_attention || pattern.window_key.empty()) return 0;
  if (!pattern.enabled_by.empty() && settings.flag(pattern.enabled_by) != true) return 0;
  return settings.integer(pattern.window_key, 1, max_positions).value_or(0);
}

std::string_view name_of(LayerPattern::Type type) {
  using enum LayerPattern::Type;
  return type == conv               ? "conv"
         : type == linear_attention ? "linear_attention"
                                    : "sliding_attention";
}

std::string_view in_todays_spelling(std::string_view type) {
  return type == "mamba" ? linear_attention : type == "attention" ? full_attention : type;
}

}  // namespace

void read_layer_types(const ConfigReader& settings, const LayerPattern& pattern,
                      ModelConfig& model) {
  const bool is_hybrid = pattern.type != LayerPattern::Type::sliding_attention;
  const std::string_view other_type = name_of(pattern.type);
  const uint32_t window = read_window(settings, pattern);
  const auto implied_type = [&](uint32_t layer) {
    if (!is_hybrid && window == 0) return full_attention;
    const bool is_included =
        pattern.includes == nullptr || pattern.includes(settings, model, layer);
    return is_included ? other_type : full_attention;
  };

  const auto listed = settings.texts("layer_types", model.layers);
  for (uint32_t layer = 0; layer < model.layers; ++layer) {
    std::string_view type = listed ? in_todays_spelling((*listed)[layer]) : implied_type(layer);
    if (type == pattern.full_type) type = full_attention;
    if (type == pattern.sliding_type) type = sliding_attention;
    const bool slides = type == sliding_attention && window > 0;
    if (type != full_attention && type != other_type && !slides) {
      settings.refuse("layer_types", fmt::format("there is no support for {} layers", type));
    }
    if (type == sliding_attention && !slides) {
      settings.reject("layer_types", "free of sliding layers while no sliding_window is in use");
    }
    model.windows.push_back(slides ? window : 0);
    if (is_hybrid) model.recurrent.push_back(type == other_type);
  }
}

}  // namespace tenon
