#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "core/models/config_limits.hpp"
#include "core/models/model_config.hpp"

// A family declares each of its settings once, as a ConfigField. From that row the loaders read it
// from config.json, read it from GGUF, and write it to GGUF.

namespace tenon {

/// Where a setting is kept: a member of ModelConfig, ExpertConfig, or the family's own struct
/// (ModelConfig::own).
class ConfigMember {
 public:
  /// A vector is a list with an integer for each layer.
  using Pointer =
      std::variant<bool*, uint32_t*, float*, std::vector<uint32_t>*, ModelConfig::Activation*>;

  template <class Struct, class T>
  ConfigMember(T Struct::* member)
      : locate_(
            [member](ModelConfig& config) { return Pointer{&(part<Struct>(config).*member)}; }) {}

  Pointer in(ModelConfig& config) const { return locate_(config); }

  bool operator==(const ConfigMember& other) const;

 private:
  template <class Struct>
  static Struct& part(ModelConfig& config) {
    if constexpr (std::is_same_v<Struct, ModelConfig>) {
      return config;
    } else if constexpr (std::is_same_v<Struct, ExpertConfig>) {
      return config.experts;
    } else {
      return config.own<Struct>();
    }
  }

  std::function<Pointer(ModelConfig&)> locate_;
};

/// How one file format states a setting.
struct ConfigKey {
  /// Text is for an activation, by its name in transformers.
  using Default = std::variant<std::monostate, bool, int, double, std::string_view>;

  /// In GGUF, the architecture and a dot go before it, unless it begins with "tokenizer.".
  std::string_view name;
  Default default_value;     ///< For a file that lacks the key. Without one, it is required.
  bool is_nullable = false;  ///< See nullable().
  bool is_in_rope = false;   ///< See in_rope_parameters().
  float (*convert)(float) = nullptr;  ///< From config.json's number to the member's.
};

/// A key that may be null, or absent while it has no default. The member is then 0, as it is for a
/// real number of 0. GGUF is written without the key if that reads back as 0.
constexpr ConfigKey nullable(std::string_view name, ConfigKey::Default default_value = {}) {
  return {name, default_value, true};
}

/// A nullable key of config.json's RoPE object: `rope_parameters`, or the older `rope_scaling`.
constexpr ConfigKey in_rope_parameters(std::string_view name) {
  return {.name = name, .is_nullable = true, .is_in_rope = true};
}

/// For a format that has no key for the setting, and always means this value. A model with another
/// cannot be written in that format.
constexpr ConfigKey always(ConfigKey::Default value) { return {"", value}; }

/// For a format in which the setting follows from several keys or from the tensors. The loader or
/// one of the family's hooks works it out.
inline constexpr ConfigKey derived{};

/// The numbers that a setting may be.
struct ValidRange {
  double min = 0;
  double max = 0;
  uint32_t (*max_of)(const ModelConfig&) = nullptr;  ///< In place of `max`, from earlier fields.
};

inline constexpr ValidRange valid_width{1, max_width};
inline constexpr ValidRange valid_heads{1, max_heads};
inline constexpr ValidRange valid_head_dim{1, max_head_dim};
inline constexpr ValidRange valid_factor{min_factor, max_factor};

struct ConfigField {
  ConfigMember member;
  ConfigKey hf;
  ConfigKey gguf;
  ValidRange range;
};

/// They are read in order.
using ConfigFields = std::vector<ConfigField>;

/// Replaces the field for the same member, if there is one.
void add_or_replace(ConfigFields& fields, const ConfigField& field);

/// The sizes that every transformer has, with RMS norms and SiLU.
ConfigFields transformer_fields();

/// Those, and the key heads and head size of grouped-query attention (GQA).
ConfigFields decoder_fields();

/// What every mixture of experts has, apart from the number of experts.
ConfigFields moe_fields();

// Fields that several families add.
ConfigField layer_norm_epsilon_field(ConfigKey hf);
ConfigField top_k_field(std::string_view hf_key);
ConfigField expert_width_field();
ConfigField shared_expert_field();
ConfigField norm_topk_prob_field(bool gguf_default);
ConfigField dense_layers_field(std::string_view hf_key, int hf_default);
ConfigField scoring_field(int scoring);

/// For a mixture whose router scores each expert by a sigmoid. It may have groups and a scale.
ConfigFields sigmoid_moe_fields();

}  // namespace tenon
