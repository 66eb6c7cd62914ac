#include "loaders/model/hf_rope.hpp"

#include <array>
#include <tuple>

#include "loaders/model/model_config.hpp"

namespace tenon {
namespace {

using Scaling = RopeConfig::Scaling;

struct ScalingName {
  std::string_view name;
  Scaling scaling;
};

constexpr auto scalings = std::to_array<ScalingName>({
    {"default", Scaling::none},
    {"linear", Scaling::linear},
    {"llama3", Scaling::llama3},
    {"yarn", Scaling::yarn},
});

constexpr auto known_keys = std::to_array<std::string_view>({
    "attention_factor",
    "beta_fast",
    "beta_slow",
    "factor",
    "high_freq_factor",
    "low_freq_factor",
    "mscale",
    "mscale_all_dim",
    "original_max_position_embeddings",
    "partial_rotary_factor",
    "rope_theta",
    "rope_type",
    "truncate",
    "type",
});

/// Reads the two settings that may stand in the config itself or in its RoPE object.
void read_base(const ConfigReader& settings, uint32_t head_dim, RopeConfig& rope) {
  rope.theta = settings.number("rope_theta", min_theta, max_theta).value_or(rope.theta);
  if (const auto part = settings.number("partial_rotary_factor", 0, 1)) {
    rope.dimensions = static_cast<uint32_t>(head_dim * *part);
  }
}

Scaling read_scaling(const ConfigReader& parameters) {
  const std::string_view key =
      parameters.has("type") && !parameters.has("rope_type") ? "type" : "rope_type";
  if (!parameters.has(key) && !parameters.has("factor")) return Scaling::none;
  return choose(parameters, key, parameters.required_text(key), scalings, &ScalingName::name)
      .scaling;
}

void read_llama3(const ConfigReader& parameters, RopeConfig& rope) {
  rope.low_frequency_factor = parameters.required_number("low_freq_factor", min_factor, max_factor);
  rope.high_frequency_factor =
      parameters.required_number("high_freq_factor", min_factor, max_factor);
  if (rope.high_frequency_factor <= rope.low_frequency_factor) {
    parameters.reject("high_freq_factor", "greater than low_freq_factor");
  }
}

void read_yarn(const ConfigReader& parameters, RopeConfig& rope) {
  rope.beta_fast = parameters.number("beta_fast", min_factor, max_factor).value_or(rope.beta_fast);
  rope.beta_slow = parameters.number("beta_slow", min_factor, max_factor).value_or(rope.beta_slow);
  if (rope.beta_fast < rope.beta_slow) parameters.reject("beta_fast", "at least beta_slow");
  rope.truncate = parameters.flag("truncate").value_or(true);

  // The two strengths count only together.
  const double strength = parameters.number("mscale", 0, max_factor).value_or(0);
  const double overall = parameters.number("mscale_all_dim", 0, max_factor).value_or(0);
  const double implied = strength > 0 && overall > 0 ? yarn_magnitude(rope.factor, strength) /
                                                           yarn_magnitude(rope.factor, overall)
                                                     : yarn_magnitude(rope.factor);
  rope.attention_factor =
      parameters.number("attention_factor", min_factor, max_factor).value_or(implied);
}

uint32_t read_original_context(const ConfigReader& config, const ConfigReader& parameters,
                               uint32_t context) {
  constexpr std::string_view key = "original_max_position_embeddings";
  return (config.has(key) ? config : parameters).integer(key, 1, max_positions).value_or(context);
}

RopeConfig with_parameters(RopeConfig rope, const ConfigReader& config,
                           const ConfigReader& parameters, const ModelConfig& model,
                           const Log& log) {
  read_base(parameters, model.head_dim, rope);
  rope.scaling = read_scaling(parameters);
  if (rope.scaling == Scaling::llama3 || rope.scaling == Scaling::yarn) {
    rope.original_context = read_original_context(config, parameters, model.context);
  }
  if (rope.scaling == Scaling::yarn && !parameters.has("factor")) {
    rope.factor = static_cast<double>(model.context) / rope.original_context;
  } else if (rope.scaling != Scaling::none) {
    rope.factor = parameters.required_number("factor", min_factor, max_factor);
  }
  if (rope.scaling == Scaling::llama3) read_llama3(parameters, rope);
  if (rope.scaling == Scaling::yarn) read_yarn(parameters, rope);

  for (const std::string& key : parameters.keys()) {
    if (std::ranges::find(known_keys, key) == known_keys.end()) {
      log.warn("{}: ignoring the RoPE setting {}, as transformers does", config.source(), key);
    }
  }
  return rope;
}

auto fields(const RopeConfig& rope) {
  return std::tie(rope.theta, rope.dimensions, rope.scaling, rope.factor, rope.original_context,
                  rope.low_frequency_factor, rope.high_frequency_factor, rope.beta_fast,
                  rope.beta_slow, rope.truncate, rope.attention_factor);
}

/// The settings for each layer type that the model has, or the one object that serves them all.
std::vector<ConfigReader> parameters_in_use(const ConfigReader& parameters,
                                            const ModelConfig& model) {
  if (!parameters.mentions(full_attention) && !parameters.mentions(sliding_attention)) {
    return {parameters};
  }
  std::vector<ConfigReader> in_use;
  const auto add = [&](std::string_view type) {
    if (!parameters.has(type))
      parameters.refuse(type, "there is no support for layers without RoPE");
    in_use.push_back(*parameters.object(type));
  };
  const auto sliding = std::ranges::count_if(model.windows, [](uint32_t size) { return size > 0; });
  if (sliding < model.layers) add(full_attention);
  if (sliding > 0) add(sliding_attention);
  return in_use;
}

}  // namespace

RopeConfig read_hf_rope(const ConfigReader& config, const ModelConfig& model, const Log& log) {
  RopeConfig base{.dimensions = model.head_dim};
  read_base(config, model.head_dim, base);

  std::string_view key = "rope_parameters";
  std::optional<ConfigReader> parameters = config.object(key);
  if (const auto scaling = config.object("rope_scaling"); scaling && !scaling->keys().empty()) {
    // Someone added the old spelling to a config in the new one, which still holds the theta.
    if (parameters) read_base(*parameters, model.head_dim, base);
    key = "rope_scaling";
    parameters = scaling;
  }
  if (!parameters) return base;

  std::vector<RopeConfig> ropes;
  for (const ConfigReader& settings : parameters_in_use(*parameters, model)) {
    ropes.push_back(with_parameters(base, config, settings, model, log));
  }
  if (fields(ropes.front()) != fields(ropes.back())) {
    config.refuse(key, "there is no support for RoPE that differs between full and sliding layers");
  }
  return ropes.front();
}

}  // namespace tenon
