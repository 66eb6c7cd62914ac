#include "loaders/model/hf_layers.hpp"

#include <charconv>
#include <string>
#include <vector>

#include "loaders/model/common_config.hpp"

namespace tenon {
namespace {

bool is_hybrid(const ConfigReader& settings) { return settings.knows("full_attention_interval"); }

uint32_t read_window(const ConfigReader& settings) {
  constexpr std::string_view in_use = "use_sliding_window";
  if (!settings.knows("sliding_window") ||
      (settings.knows(in_use) && settings.flag(in_use) != true))
    return 0;
  return settings.integer("sliding_window", 1, max_positions).value_or(0);
}

/// The type that a layer has when `layer_types` does not say.
std::string_view implied_type(const ConfigReader& settings, uint32_t layer, uint32_t window) {
  const auto ends_period = [&](std::string_view key) {
    return (layer + 1) % settings.required_integer(key, 1, max_layers) == 0;
  };
  if (is_hybrid(settings)) {
    return ends_period("full_attention_interval") ? full_attention : linear_attention;
  }
  const bool periodic = settings.knows("sliding_window_pattern");
  bool slides = window > 0 && !(periodic && ends_period("sliding_window_pattern"));
  if (slides && settings.knows("max_window_layers")) {
    // Qwen2-MoE's windows end at this layer, and the other Qwens' begin there.
    slides = periodic == (layer < settings.required_integer("max_window_layers", 0, max_layers));
  }
  return slides ? sliding_attention : full_attention;
}

void read_types(const ConfigReader& settings, ModelConfig& model) {
  const uint32_t window = read_window(settings);
  const auto listed = settings.texts("layer_types", model.layers);
  for (uint32_t layer = 0; layer < model.layers; ++layer) {
    const std::string_view type = listed ? (*listed)[layer] : implied_type(settings, layer, window);
    if (type != full_attention &&
        type != (is_hybrid(settings) ? linear_attention : sliding_attention)) {
      settings.refuse("layer_types", fmt::format("there is no support for {} layers", type));
    }
    if (type == sliding_attention && window == 0) {
      settings.reject("layer_types", "free of sliding layers while no sliding_window is in use");
    }
    model.windows.push_back(type == sliding_attention ? window : 0);
    model.delta.layers.push_back(type == linear_attention);
  }
}

void read_delta(const ConfigReader& settings, DeltaConfig& delta) {
  if (const auto gate = settings.text("output_gate_type");
      gate && gate != "swish" && gate != "silu")
    settings.refuse("output_gate_type", "the only supported gate is swish");
  delta.key_heads = settings.required_integer("linear_num_key_heads", 1, max_heads);
  delta.value_heads = settings.required_integer("linear_num_value_heads", 1, max_heads);
  delta.key_dim = settings.required_integer("linear_key_head_dim", 1, max_head_dim);
  delta.value_dim = settings.required_integer("linear_value_head_dim", 1, max_head_dim);
  delta.taps = settings.required_integer("linear_conv_kernel_dim", 2, max_taps);
}

/// The newer spelling of the full layers' heads, with an entry for each of those layers.
void read_layer_overrides(const ConfigReader& settings, ModelConfig& model) {
  constexpr std::string_view key = "per_layer_config";
  const ConfigReader entries = *settings.object(key);
  const HeadConfig usual = *model.sliding;
  std::vector<HeadConfig> heads(model.layers, usual);
  for (const std::string& name : entries.keys()) {
    uint32_t layer = 0;
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data(), end, layer);
    if (error != std::errc{} || stop != end || layer >= model.layers || !entries.has(name)) {
      entries.reject(name, "the settings of a layer that the model has");
    }
    const ConfigReader own = *entries.object(name);
    for (const std::string& setting : own.keys()) {
      if (setting != "head_dim" && setting != "num_key_value_heads") {
        own.refuse(setting, "there is no support for layers that differ in this setting");
      }
    }
    heads[layer] = {own.integer("num_key_value_heads", 1, max_heads).value_or(usual.kv_heads),
                    own.integer("head_dim", 1, max_head_dim).value_or(usual.head_dim)};
  }
  model.kv_heads = heads.back().kv_heads;
  model.head_dim = heads.back().head_dim;
  for (uint32_t layer = 0; layer < model.layers; ++layer) {
    const HeadConfig expected = model.heads_of(layer);
    if (heads[layer].kv_heads != expected.kv_heads || heads[layer].head_dim != expected.head_dim) {
      settings.refuse(key, "there is no support for layers of one type that differ");
    }
  }
}

void read_gemma4(const ConfigReader& settings, ModelConfig& model) {
  model.windows.back() = 0;  // transformers overrules the config here.
  model.attention_scale = 1;
  model.layer_input = settings.integer("hidden_size_per_layer_input", 0, max_head_dim).value_or(0);
  model.keys_are_values = settings.flag("attention_k_eq_v") == true;
  model.borrowing_layers = settings.required_integer("num_kv_shared_layers", 0, model.layers - 1);
  model.borrowing_feed_forward =
      model.feed_forward * (settings.flag("use_double_wide_mlp") == true ? 2 : 1);

  model.sliding = HeadConfig{model.kv_heads, model.head_dim};
  if (settings.has("per_layer_config")) return read_layer_overrides(settings, model);
  model.head_dim = settings.required_integer("global_head_dim", 1, max_head_dim);
  if (model.keys_are_values) {
    model.kv_heads =
        settings.integer("num_global_key_value_heads", 1, max_heads).value_or(model.kv_heads);
  }
}

}  // namespace

void read_hf_layers(const ConfigReader& settings, ModelConfig& model) {
  if (!is_hybrid(settings) && !settings.knows("sliding_window")) return;
  read_types(settings, model);
  if (is_hybrid(settings)) read_delta(settings, model.delta);
  if (settings.knows("global_head_dim")) read_gemma4(settings, model);
}

}  // namespace tenon
