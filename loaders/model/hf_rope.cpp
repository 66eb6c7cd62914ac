#include "loaders/model/hf_rope.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "loaders/model/common_config.hpp"
#include "loaders/model/config_fields.hpp"
#include "loaders/model/hf_layers.hpp"

namespace tenon {
namespace {

using Scaling = RopeConfig::Scaling;

enum class Kind { plain, linear, llama3, yarn, longrope, proportional };

struct KindName {
  std::string_view name;
  Kind kind;
};

constexpr auto kinds = std::to_array<KindName>({
    {"default", Kind::plain},
    {"linear", Kind::linear},
    {"llama3", Kind::llama3},
    {"yarn", Kind::yarn},
    {"longrope", Kind::longrope},
    {"su", Kind::longrope},
    {"proportional", Kind::proportional},
});

constexpr auto known_keys = std::to_array<std::string_view>({
    "attention_factor",
    "attn_factor",  // transformers and llama.cpp both ignore it.
    "beta_fast",
    "beta_slow",
    "extrapolation_factor",
    "factor",
    "finetuned",  // A description.
    "high_freq_factor",
    "long_factor",
    "low_freq_factor",
    "max_position_embeddings",  // A copy of the config's own.
    "mrope_interleaved",        // transformers interleaves whatever it says.
    "mrope_section",
    "mscale",
    "mscale_all_dim",
    "original_max_position_embeddings",
    "partial_rotary_factor",
    "rope_theta",
    "rope_type",
    "short_factor",
    "truncate",
    "type",
});

constexpr auto unsupported_rope_settings = std::to_array<ConfigReader::Unsupported>(
    {{"extrapolation_factor", "1", "partial YaRN extrapolation"}});

void refuse_unknown_keys(const ConfigReader& parameters) {
  parameters.refuse_any(unsupported_rope_settings);
  for (const std::string& key : parameters.unread_keys()) {
    if (!parameters.has(key) || std::ranges::count(known_keys, key) > 0) continue;
    parameters.refuse(key,
                      "this release knows no such RoPE setting, and ignoring it could give wrong "
                      "results; update Tenon, or remove the setting to run without it");
  }
}

/// Reads the two settings that may stand in the config itself or in its RoPE object.
void read_base(const ConfigReader& settings, uint32_t head_dim, RopeConfig& rope) {
  rope.theta = settings.number("rope_theta", min_theta, max_theta).value_or(rope.theta);
  if (const auto part = settings.number("partial_rotary_factor", 0, 1)) {
    rope.dimensions = static_cast<uint32_t>(head_dim * *part);
  }
}

Kind read_kind(const ConfigReader& parameters) {
  const std::string_view key =
      parameters.has("type") && !parameters.has("rope_type") ? "type" : "rope_type";
  if (!parameters.has(key) && !parameters.has("factor")) return Kind::plain;
  const Kind kind =
      choose(parameters, key, parameters.required_text(key), kinds, &KindName::name).kind;
  // For a while, Phi-3's configs called LongRoPE by this name.
  return kind == Kind::yarn && parameters.has("long_factor") ? Kind::longrope : kind;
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

  // As in transformers, mscale and mscale_all_dim count only if both are set.
  const double strength = parameters.number("mscale", 0, max_factor).value_or(0);
  const double overall = parameters.number("mscale_all_dim", 0, max_factor).value_or(0);
  const double implied = strength > 0 && overall > 0 ? yarn_magnitude(rope.factor, strength) /
                                                           yarn_magnitude(rope.factor, overall)
                                                     : yarn_magnitude(rope.factor);
  rope.attention_factor =
      parameters.number("attention_factor", min_factor, max_factor).value_or(implied);
}

void read_longrope(const ConfigReader& parameters, RopeConfig& rope) {
  const auto divisors = [&](std::string_view key) {
    if (!parameters.has(key)) parameters.reject(key, "a list of numbers");
    return *parameters.numbers(key, rope.dimensions / 2, min_factor, max_factor);
  };
  rope.divisors = divisors("short_factor");
  rope.long_divisors = divisors("long_factor");
  const double growth = std::log(std::max(rope.factor, 1.0)) / std::log(rope.original_context);
  rope.attention_factor =
      parameters.number("attention_factor", min_factor, max_factor).value_or(std::sqrt(1 + growth));
}

/// Proportional RoPE: the frequencies are those of a whole head, but only the first pairs rotate.
void make_proportional(uint32_t head_dim, RopeConfig& rope) {
  rope.divisors.assign(rope.dimensions / 2, 1);
  rope.divisors.resize(head_dim / 2, std::numeric_limits<float>::infinity());
  rope.dimensions = head_dim;
}

void read_scaling(const ConfigReader& config, const ConfigReader& parameters, uint32_t head_dim,
                  uint32_t context, RopeConfig& rope) {
  const auto read_factor = [&] {
    rope.factor = parameters.required_number("factor", min_factor, max_factor);
  };
  const auto read_stretch = [&] {
    constexpr std::string_view key = "original_max_position_embeddings";
    const bool outside = config.has(key) && (config.mentions(key) || !parameters.has(key));
    rope.original_context =
        (outside ? config : parameters).integer(key, 2, max_positions).value_or(context);
    rope.factor = static_cast<double>(context) / rope.original_context;
    if (parameters.has("factor")) read_factor();
  };
  switch (read_kind(parameters)) {
    case Kind::plain: return;
    case Kind::linear: rope.scaling = Scaling::linear; return read_factor();
    case Kind::llama3:
      rope.scaling = Scaling::llama3;
      read_stretch();
      read_factor();
      return read_llama3(parameters, rope);
    case Kind::yarn:
      rope.scaling = Scaling::yarn;
      read_stretch();
      return read_yarn(parameters, rope);
    case Kind::longrope: read_stretch(); return read_longrope(parameters, rope);
    case Kind::proportional:
      rope.scaling = Scaling::linear;
      if (parameters.has("factor")) read_factor();
      return make_proportional(head_dim, rope);
  }
}

/// The settings for a layer type, out of an object that has some for each or the same for all.
std::optional<ConfigReader> for_type(const std::optional<ConfigReader>& parameters,
                                     std::string_view type, bool takes_common) {
  if (!parameters || parameters->keys().empty()) return std::nullopt;
  if (!parameters->mentions(type) && !parameters->mentions(full_attention) &&
      !parameters->mentions(sliding_attention)) {
    return takes_common ? parameters : std::nullopt;
  }
  if (!parameters->has(type))
    parameters->refuse(type, "there is no support for layers without RoPE");
  return parameters->object(type);
}

RopeConfig read_rope(const ConfigReader& config, const ModelFamily& family, std::string_view type,
                     uint32_t head_dim, ModelConfig& model) {
  RopeConfig rope{.dimensions = head_dim};
  if (const std::string_view key = family.hf.rotary_dim_key; !key.empty()) {
    rope.dimensions = config.integer(key, 2, head_dim).value_or(head_dim);
  }
  read_base(config, head_dim, rope);
  for (const auto& [key, alias] : family.hf.aliases) {
    if (key != "rope_theta" || config.mentions(key)) continue;
    rope.theta = config.number(alias, min_theta, max_theta).value_or(rope.theta);
  }
  // Sliding layers that have a theta of their own are not scaled with the others.
  const std::string_view local_key = family.hf.local_theta_key;
  const bool local = type == sliding_attention && !local_key.empty();
  if (local) rope.theta = config.required_number(local_key, min_theta, max_theta);

  const auto read_object = [&](const ConfigReader& object) {
    read_base(object, head_dim, rope);
    if (std::vector<uint32_t>& sections = model.images.rope_sections; !sections.empty()) {
      sections = object.integers("mrope_section", TENON_AXES, 0, max_head_dim).value_or(sections);
    }
    for (const ConfigField& field : family.fields) {
      if (field.hf.is_in_rope && object.has(field.hf.name))
        read_field(object, field, field.hf, model);
    }
  };

  constexpr std::string_view key = "rope_parameters";
  auto parameters =
      for_type((config.has(key) ? config : config.defaults()).object(key), type, !local);
  // If a user added rope_scaling to a config that has rope_parameters, those still hold the theta.
  if (parameters) read_object(*parameters);
  if (const auto old = for_type(config.object("rope_scaling"), type, !local)) {
    read_object(*old);
    parameters = old;
  }
  if (!parameters) return rope;

  read_scaling(config, *parameters, head_dim, model.context, rope);
  refuse_unknown_keys(*parameters);
  return rope;
}

}  // namespace

void read_hf_rope(const ConfigReader& config, const ModelFamily& family, ModelConfig& model) {
  const auto read = [&](std::string_view type, uint32_t head_dim) {
    return read_rope(config, family, type, head_dim, model);
  };
  const auto sliding = std::ranges::count_if(model.windows, [](uint32_t size) { return size > 0; });
  std::string_view main_type = sliding < model.layers ? full_attention : sliding_attention;
  if (!family.hf.rope_entry.empty()) main_type = family.hf.rope_entry;
  model.rope = read(main_type, model.head_dim);
  if (sliding > 0) {
    if (!model.sliding) model.sliding = HeadConfig{model.kv_heads, model.head_dim};
    model.sliding->rope = read(sliding_attention, model.sliding->head_dim);
  }
}

}  // namespace tenon
