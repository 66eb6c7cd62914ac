#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/models/checkpoint.hpp"
#include "loaders/model/tensor_names.hpp"

namespace tenon {

/// What config.json calls each setting. An empty key is one that the family does not have.
struct HfKeys {
  std::string_view context;
  std::string_view layers;
  std::string_view hidden;
  std::string_view feed_forward;
  std::string_view heads;
  std::string_view kv_heads;
  std::string_view head_dim;
  std::string_view norm_epsilon;
  std::string_view activation;
};

/// What a setting is when config.json leaves it out, as nested configs do by design. These are
/// transformers' values. A zero follows from the other settings.
struct HfDefaults {
  uint32_t vocabulary;
  uint32_t context;
  uint32_t layers = 32;
  uint32_t hidden = 4096;
  uint32_t feed_forward = 0;
  uint32_t heads = 32;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
  double norm_epsilon = 1e-6;
  std::string_view activation = "silu";
  bool tied = false;
  uint32_t window = 4096;
  uint32_t max_window_layers = 28;
};

/// A `model_type` of config.json.
struct HfFamily {
  /// Which layers slide when `layer_types` does not say.
  enum class Windows {
    never,         ///< The family has no windows, and ignores every setting for them.
    all_layers,    ///< All, unless `sliding_window` is null.
    upper_layers,  ///< Those from `max_window_layers` on, if `use_sliding_window`.
  };

  std::string_view model_type;
  std::string_view family;
  NamingScheme naming;
  HfKeys keys;
  HfDefaults defaults;
  Windows windows = Windows::never;
  bool rotary = true;
  bool optional_biases = false;  ///< `attention_bias` and `mlp_bias` say which biases there are.
};

/// A `general.architecture` of GGUF. All of them share their keys and tensor names.
struct GgufFamily {
  enum class Rope { none, split_halves, adjacent_pairs };

  std::string_view architecture;
  std::string_view family;
  Rope rope = Rope::split_halves;
  std::string_view norm_epsilon_key = "attention.layer_norm_rms_epsilon";
  ModelConfig::Activation activation = ModelConfig::Activation::silu;
};

std::span<const HfFamily> hf_families();
std::span<const GgufFamily> gguf_families();
NamingScheme gguf_naming();

}  // namespace tenon
