#include "loaders/model/gguf_rope.hpp"

#include <array>
#include <cmath>

#include "core/support/error.hpp"
#include "loaders/model/common_config.hpp"
#include "loaders/model/tensor_readers.hpp"

namespace tenon {
namespace {

using Scaling = RopeConfig::Scaling;

struct ScalingName {
  std::string_view name;
  Scaling scaling;
};

// Llama 3's scaling has no name here. Like LongRoPE's, it is in tensors.
constexpr auto scalings = std::to_array<ScalingName>({
    {"none", Scaling::none},
    {"linear", Scaling::linear},
    {"yarn", Scaling::yarn},
    {"longrope", Scaling::none},
});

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
  const double implied = yarn_magnitude(rope.factor) / yarn_magnitude(rope.factor, overall);
  const double stated = factor("rope.scaling.yarn_attn_factor", implied);
  // The converter writes this key for a config's `attention_factor`, but also for `attn_factor`,
  // which transformers and llama.cpp ignore. That one is published as the inverse of the magnitude.
  const bool is_inverse = std::abs(stated * yarn_magnitude(rope.factor) - 1) < 1e-6;
  rope.attention_factor = is_inverse ? implied : stated;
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

std::vector<float> read_divisors(const GgufFile& file, std::string_view name, uint32_t pairs) {
  const auto stored = std::ranges::find(file.tensors(), name, &StoredTensor::name);
  if (stored == file.tensors().end()) return {};
  const Encoding* encoding = find_encoding(stored->type);
  std::vector<float> divisors;
  if (encoding != nullptr && stored->shape == std::vector<uint64_t>{pairs}) {
    divisors = read_floats(open_tensor(*stored, *encoding));
  }
  if (divisors.empty() || !std::ranges::all_of(divisors, [](float x) { return x >= min_factor; })) {
    fail(ErrorKind::invalid_file, "{}: {} must hold {} positive numbers", stored->file->name(),
         name, pairs);
  }
  return divisors;
}

void read_all_divisors(const GgufFile& file, const ConfigReader& settings, RopeConfig& rope) {
  const uint32_t pairs = rope.dimensions / 2;
  rope.long_divisors = read_divisors(file, "rope_factors_long.weight", pairs);
  rope.divisors = read_divisors(file, "rope_factors_short.weight", pairs);
  if (rope.divisors.empty() && rope.long_divisors.empty() &&
      settings.text("rope.scaling.type") != "longrope") {
    rope.divisors = read_divisors(file, "rope_freqs.weight", pairs);
    return;
  }
  if (rope.divisors.empty() || rope.long_divisors.empty()) {
    fail(ErrorKind::invalid_file,
         "{}: LongRoPE needs the tensors rope_factors_short.weight and rope_factors_long.weight",
         settings.source());
  }
  rope.original_context =
      settings.required_integer("rope.scaling.original_context_length", 1, max_positions);
}

/// Where the family gives them a theta of their own, sliding layers are not scaled with the others.
RopeConfig read_sliding(const ConfigReader& settings, const GgufFormat& format,
                        const ModelConfig& model) {
  constexpr std::string_view theta_key = "rope.freq_base_swa";
  RopeConfig rope = model.rope;
  if (format.has_local_rope) {
    rope = {.dimensions = model.sliding->head_dim, .adjacent_pairs = rope.adjacent_pairs};
  }
  rope.theta = settings.number(theta_key, min_theta, max_theta).value_or(rope.theta);
  rope.dimensions =
      settings.integer("rope.dimension_count_swa", 1, max_head_dim).value_or(rope.dimensions);
  return rope;
}

}  // namespace

void read_gguf_rope(const GgufFile& file, const ConfigReader& settings, const GgufFormat& format,
                    ModelConfig& model) {
  RopeConfig& rope = model.rope;
  rope.adjacent_pairs = format.adjacent_pairs;
  rope.theta = settings.number("rope.freq_base", min_theta, max_theta).value_or(rope.theta);
  rope.dimensions =
      settings.integer("rope.dimension_count", 1, max_head_dim).value_or(model.head_dim);
  read_scaling(settings, model.context, rope);
  rope.attention_factor *=
      settings.number("rope.scaling.attn_factor", min_factor, max_factor).value_or(1);
  read_all_divisors(file, settings, rope);
  if (model.sliding) model.sliding->rope = read_sliding(settings, format, model);
}

}  // namespace tenon
