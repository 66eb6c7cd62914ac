#include "loaders/model/hf_config.hpp"

#include <array>

#include "loaders/model/hf_rope.hpp"
#include "loaders/model/model_config.hpp"

namespace tenon {
namespace {

constexpr auto unsupported = std::to_array<ConfigReader::Unsupported>({
    {"quantization_config", "null", "quantized safetensors (use the original, or a GGUF file)"},
    {"compression_config", "null", "quantized safetensors (use the original, or a GGUF file)"},
    {"quantization", "null", "MLX quantization (use the original, or a GGUF file)"},
    {"num_experts", "0", "mixtures of experts"},
    {"num_local_experts", "0", "mixtures of experts"},
    {"n_routed_experts", "0", "mixtures of experts"},
    {"is_causal", "true", "bidirectional attention"},
    {"is_encoder_decoder", "false", "encoder-decoder models"},
    {"add_cross_attention", "false", "cross-attention"},
    {"scale_attn_weights", "true", "unscaled attention scores"},
    {"scale_attn_by_inverse_layer_idx", "false", "attention scores scaled by layer"},
    {"attn_logit_softcapping", "null", "capped attention scores"},
    {"final_logit_softcapping", "null", "capped logits"},
    {"per_layer_config", "{}", "layers that differ in their settings"},
});

struct ActivationName {
  std::string_view name;
  ModelConfig::Activation activation;
};

// Plain "gelu" is the erf form, which is a different function.
constexpr auto activations = std::to_array<ActivationName>({
    {"silu", ModelConfig::Activation::silu},
    {"swish", ModelConfig::Activation::silu},
    {"gelu_new", ModelConfig::Activation::gelu_tanh},
    {"gelu_fast", ModelConfig::Activation::gelu_tanh},
    {"gelu_pytorch_tanh", ModelConfig::Activation::gelu_tanh},
});

/// An absent size has the family's default. A null one is 0: it follows from the others.
uint32_t derivable_size(const ConfigReader& settings, std::string_view key, uint32_t max,
                        uint32_t fallback) {
  if (key.empty() || !settings.mentions(key)) return fallback;
  return settings.integer(key, 1, max).value_or(0);
}

/// transformers lets a size's usual name stand in for a family's own, and prefers it.
std::optional<uint32_t> size_of(const ConfigReader& settings, std::string_view usual_key,
                                std::string_view own_key, uint32_t max) {
  return settings.integer(settings.has(usual_key) ? usual_key : own_key, 1, max);
}

ModelConfig read_shape(const ConfigReader& settings, const HfFamily& family) {
  const HfKeys& keys = family.keys;
  const HfDefaults& defaults = family.defaults;
  ModelConfig config{.family = std::string(family.family)};
  config.vocabulary = settings.integer("vocab_size", 1, max_width).value_or(defaults.vocabulary);
  config.context = size_of(settings, "max_position_embeddings", keys.context, max_positions)
                       .value_or(defaults.context);
  config.layers =
      size_of(settings, "num_hidden_layers", keys.layers, max_layers).value_or(defaults.layers);
  config.hidden =
      size_of(settings, "hidden_size", keys.hidden, max_width).value_or(defaults.hidden);
  config.heads =
      size_of(settings, "num_attention_heads", keys.heads, max_heads).value_or(defaults.heads);

  config.feed_forward =
      derivable_size(settings, keys.feed_forward, max_width, defaults.feed_forward);
  config.kv_heads = derivable_size(settings, keys.kv_heads, max_heads, defaults.kv_heads);
  config.head_dim = derivable_size(settings, keys.head_dim, max_head_dim, defaults.head_dim);
  if (config.feed_forward == 0) config.feed_forward = 4 * config.hidden;
  if (config.kv_heads == 0) config.kv_heads = config.heads;
  if (config.head_dim == 0) config.head_dim = default_head_dim(config, settings.source());

  config.norm_epsilon = static_cast<float>(
      settings.number(keys.norm_epsilon, min_epsilon, 1).value_or(defaults.norm_epsilon));
  const auto activation = settings.text(keys.activation).value_or(std::string(defaults.activation));
  config.activation =
      choose(settings, keys.activation, activation, activations, &ActivationName::name).activation;
  return config;
}

std::vector<uint32_t> listed_windows(const ConfigReader& settings,
                                     std::span<const std::string> types, uint32_t window) {
  std::vector<uint32_t> windows;
  for (const std::string& type : types) {
    if (type != full_attention && type != sliding_attention) {
      settings.refuse("layer_types", fmt::format("there is no support for {} layers", type));
    }
    if (type == sliding_attention && window == 0) {
      settings.reject("layer_types", "free of sliding layers while no sliding_window is in use");
    }
    windows.push_back(type == sliding_attention ? window : 0);
  }
  return windows;
}

std::vector<uint32_t> read_windows(const ConfigReader& settings, const HfFamily& family,
                                   uint32_t layers) {
  if (family.windows == HfFamily::Windows::never) return {};
  const bool upper_only = family.windows == HfFamily::Windows::upper_layers;
  const bool in_use = !upper_only || settings.flag("use_sliding_window").value_or(false);
  const uint32_t window =
      in_use ? derivable_size(settings, "sliding_window", max_positions, family.defaults.window)
             : 0;

  if (const auto types = settings.texts("layer_types", layers)) {
    return listed_windows(settings, *types, window);
  }
  std::vector<uint32_t> windows(layers, window);
  if (upper_only) {
    const uint32_t full = settings.integer("max_window_layers", 0, max_layers)
                              .value_or(family.defaults.max_window_layers);
    std::fill_n(windows.begin(), std::min(full, layers), 0);
  }
  return windows;
}

/// Wrappers have kept this setting at either level, and differ in its default.
std::optional<bool> read_tied(const ConfigReader& outer, const ConfigReader& text,
                              const HfFamily& family) {
  const std::optional<bool> outside = outer.flag("tie_word_embeddings");
  if (!outer.has("text_config")) return outside.value_or(family.defaults.tied);
  const std::optional<bool> inside = text.flag("tie_word_embeddings");
  if (!outside && !inside) return std::nullopt;
  return outside.value_or(false) || inside.value_or(false);
}

}  // namespace

HfConfig read_hf_config(const std::filesystem::path& path, const Log& log) {
  const ConfigReader outer = ConfigReader::from_json_file(path);
  const ConfigReader text = outer.object("text_config").value_or(outer);
  const std::string model_type = text.required_text("model_type");
  const HfFamily family =
      choose(text, "model_type", model_type, hf_families(), &HfFamily::model_type);
  outer.refuse_any(unsupported);
  text.refuse_any(unsupported);

  HfConfig config{read_shape(text, family), family.naming, read_tied(outer, text, family)};
  config.model.windows = read_windows(text, family, config.model.layers);
  if (family.rotary) config.model.rope = read_hf_rope(text, config.model, log);
  finish_config(config.model, family.rotary, text.source());
  if (family.optional_biases) {
    config.attention_bias = text.flag("attention_bias").value_or(false);
    config.mlp_bias = text.flag("mlp_bias").value_or(false);
  }
  return config;
}

}  // namespace tenon
