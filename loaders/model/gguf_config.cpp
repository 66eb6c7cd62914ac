#include "loaders/model/gguf_config.hpp"

#include <array>

#include "core/support/error.hpp"
#include "loaders/model/family_table.hpp"
#include "loaders/model/model_config.hpp"
#include "loaders/model/tensor_readers.hpp"

namespace tenon {
namespace {

using Scaling = RopeConfig::Scaling;

constexpr auto unsupported = std::to_array<ConfigReader::Unsupported>({
    {"expert_count", "0", "mixtures of experts"},
    {"attention.causal", "true", "bidirectional attention"},
    {"attention.scale", "0", "rescaled attention scores"},
    {"attention.max_alibi_bias", "0", "ALiBi"},
    {"attention.clamp_kqv", "0", "clamped queries, keys and values"},
    {"attention.rope_pattern", "null", "layers without RoPE"},
    {"attn_logit_softcapping", "0", "capped attention scores"},
    {"final_logit_softcapping", "0", "capped logits"},
    {"rope.dimension_sections", "null", "RoPE over several position axes"},
    {"rope.scaling.alpha", "0", "dynamic RoPE scaling"},
    {"rope.scaling.yarn_ext_factor", "1", "partial YaRN extrapolation"},
});

struct ScalingName {
  std::string_view name;
  Scaling scaling;
};

// Llama 3's scaling has no name here: converters work it into rope_freqs.weight.
constexpr auto scalings = std::to_array<ScalingName>({
    {"none", Scaling::none},
    {"linear", Scaling::linear},
    {"yarn", Scaling::yarn},
});

const StoredTensor* find_tensor(const GgufFile& file, std::string_view name) {
  const auto tensor = std::ranges::find(file.tensors(), name, &StoredTensor::name);
  return tensor == file.tensors().end() ? nullptr : &*tensor;
}

GgufFamily read_family(const GgufMetadata& metadata) {
  const ConfigReader general = ConfigReader::from_gguf(metadata, "general.");
  if (general.text("type").value_or("model") != "model") {
    general.refuse("type", "this file is not a model, so give the model that it goes with");
  }
  return choose(general, "architecture", general.required_text("architecture"), gguf_families(),
                &GgufFamily::architecture);
}

uint32_t read_vocabulary(const GgufFile& file) {
  const StoredTensor* embedding = find_tensor(file, "token_embd.weight");
  if (embedding == nullptr || embedding->shape.size() != 2 || embedding->shape[0] == 0 ||
      embedding->shape[0] > max_width) {
    fail(ErrorKind::invalid_file, "{} lacks the matrix token_embd.weight, of 1 to {} rows",
         file.metadata().source(), max_width);
  }
  return static_cast<uint32_t>(embedding->shape[0]);
}

void read_heads(const ConfigReader& settings, ModelConfig& config) {
  config.heads = settings.required_integer("attention.head_count", 1, max_heads);
  config.kv_heads =
      settings.integer("attention.head_count_kv", 1, max_heads).value_or(config.heads);
  const auto key_length = settings.integer("attention.key_length", 1, max_head_dim);
  config.head_dim = key_length ? *key_length : default_head_dim(config, settings.source());
  constexpr std::string_view value_length = "attention.value_length";
  if (settings.integer(value_length, 1, max_head_dim).value_or(config.head_dim) !=
      config.head_dim) {
    settings.refuse(value_length, "there is no support for keys and values of different sizes");
  }
}

/// The pattern is a flag per layer, or a period whose last layer sees everything.
std::vector<uint32_t> read_windows(const ConfigReader& settings, uint32_t layers) {
  const uint32_t window =
      settings.integer("attention.sliding_window", 0, max_positions).value_or(0);
  if (window == 0) return {};
  std::vector<uint32_t> windows(layers, window);
  constexpr std::string_view key = "attention.sliding_window_pattern";
  if (settings.is_list(key)) {
    const std::vector<bool> slides = *settings.flags(key, layers);
    for (uint32_t layer = 0; layer < layers; ++layer) windows[layer] = slides[layer] ? window : 0;
  } else if (const uint32_t period = settings.integer(key, 0, max_layers).value_or(0)) {
    for (uint32_t layer = period - 1; layer < layers; layer += period) windows[layer] = 0;
  }
  return windows;
}

void read_yarn(const ConfigReader& settings, uint32_t context, RopeConfig& rope) {
  const auto factor = [&](std::string_view key, double fallback) {
    return settings.number(key, min_factor, max_factor).value_or(fallback);
  };
  rope.original_context =
      settings.integer("rope.scaling.original_context_length", 1, max_positions).value_or(context);
  rope.beta_fast = factor("rope.scaling.yarn_beta_fast", rope.beta_fast);
  rope.beta_slow = factor("rope.scaling.yarn_beta_slow", rope.beta_slow);
  rope.truncate = settings.flag("rope.scaling.yarn_truncate").value_or(true);
  const double overall =
      settings.number("rope.scaling.yarn_log_multiplier", 0, max_factor).value_or(0);
  rope.attention_factor =
      factor("rope.scaling.yarn_attn_factor",
             yarn_magnitude(rope.factor) / yarn_magnitude(rope.factor, overall));
}

/// A factor without a type is linear, and a factor of 0 is none. A type needs its factor.
void read_scaling(const ConfigReader& settings, uint32_t context, RopeConfig& rope) {
  constexpr std::string_view type_key = "rope.scaling.type";
  const std::string type = settings.text(type_key).value_or("linear");
  const Scaling scaling = choose(settings, type_key, type, scalings, &ScalingName::name).scaling;
  const std::string_view key =
      settings.has("rope.scale_linear") && !settings.has("rope.scaling.factor")
          ? "rope.scale_linear"
          : "rope.scaling.factor";
  if (scaling == Scaling::none || (!settings.has(type_key) && !settings.has(key))) return;
  if (settings.required_number(key, 0, max_factor) == 0) return;
  rope.scaling = scaling;
  rope.factor = settings.required_number(key, min_factor, max_factor);
  if (scaling == Scaling::yarn) read_yarn(settings, context, rope);
}

std::vector<float> read_divisors(const GgufFile& file) {
  const StoredTensor* stored = find_tensor(file, "rope_freqs.weight");
  if (stored == nullptr) return {};
  const Encoding* encoding = find_encoding(stored->type);
  if (encoding == nullptr || stored->shape.size() != 1 || stored->shape[0] > max_head_dim) {
    fail(ErrorKind::invalid_file, "{}: rope_freqs.weight must hold one float for each rotated pair",
         stored->file->name());
  }
  return read_floats(open_tensor(*stored, *encoding, false));
}

RopeConfig read_rope(const ConfigReader& settings, const ModelConfig& config) {
  RopeConfig rope;
  rope.theta = settings.number("rope.freq_base", min_theta, max_theta).value_or(rope.theta);
  rope.dimensions =
      settings.integer("rope.dimension_count", 1, max_head_dim).value_or(config.head_dim);
  read_scaling(settings, config.context, rope);
  rope.attention_factor *=
      settings.number("rope.scaling.attn_factor", min_factor, max_factor).value_or(1);

  const auto require_same = [&](std::string_view key, double value) {
    if (!config.windows.empty() && settings.number(key, 0, max_theta).value_or(value) != value) {
      settings.refuse(key,
                      "there is no support for RoPE that differs between full and sliding layers");
    }
  };
  require_same("rope.freq_base_swa", rope.theta);
  require_same("rope.dimension_count_swa", rope.dimensions);
  return rope;
}

}  // namespace

ModelConfig read_gguf_config(const GgufFile& file) {
  const GgufFamily family = read_family(file.metadata());
  const ConfigReader settings =
      ConfigReader::from_gguf(file.metadata(), fmt::format("{}.", family.architecture));
  settings.refuse_any(unsupported);

  ModelConfig config{.family = std::string(family.family), .activation = family.activation};
  config.vocabulary = read_vocabulary(file);
  config.context = settings.required_integer("context_length", 1, max_positions);
  config.layers = settings.required_integer("block_count", 1, max_layers);
  config.hidden = settings.required_integer("embedding_length", 1, max_width);
  config.feed_forward = settings.required_integer("feed_forward_length", 1, max_width);
  read_heads(settings, config);
  config.norm_epsilon =
      static_cast<float>(settings.required_number(family.norm_epsilon_key, min_epsilon, 1));
  config.windows = read_windows(settings, config.layers);

  const bool rotary = family.rope != GgufFamily::Rope::none;
  if (rotary) {
    config.rope = read_rope(settings, config);
    config.rope.adjacent_pairs = family.rope == GgufFamily::Rope::adjacent_pairs;
    config.rope.divisors = read_divisors(file);
  }
  finish_config(config, rotary, settings.source());
  return config;
}

}  // namespace tenon
