#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/graph/tensor.hpp"

namespace tenon {

struct RopeConfig {
  enum class Scaling { none, linear, llama3, yarn };

  double theta = 10000;
  uint32_t dimensions = 0;      ///< Rotated dimensions of each head.
  bool adjacent_pairs = false;  ///< Pairs are (2i, 2i + 1), not (i, i + dimensions / 2).

  Scaling scaling = Scaling::none;
  double factor = 1;
  uint32_t original_context = 0;     ///< llama3 and yarn.
  double low_frequency_factor = 1;   ///< llama3.
  double high_frequency_factor = 4;  ///< llama3.
  double beta_fast = 32;             ///< yarn.
  double beta_slow = 1;              ///< yarn.
  bool truncate = true;              ///< yarn: round the ramp's ends to whole dimensions.

  double attention_factor = 1;  ///< Multiplies sine and cosine. The loader resolves yarn's default.
  std::vector<float> divisors;  ///< If not empty, one per pair, dividing its frequency.
};

/// A model's shape, in the same terms whatever file it came from.
struct ModelConfig {
  enum class Activation { silu, gelu_tanh };

  std::string family;  ///< One of model_families().
  uint32_t vocabulary = 0;
  uint32_t context = 0;  ///< The longest sequence that the model is made for.
  uint32_t layers = 0;
  uint32_t hidden = 0;
  uint32_t feed_forward = 0;
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
  float norm_epsilon = 0;
  Activation activation = Activation::silu;
  RopeConfig rope;
  std::vector<uint32_t> windows;  ///< Per layer, the positions a row sees; 0 for all. May be empty.
};

/// A model as a loader hands it over: nothing is read but its headers.
///
/// Tensors are keyed by role. Each role below is followed by ".weight" or ".bias":
///
///     token_embedding  position_embedding  final_norm  head (absent when tied to the embedding)
///     layers.N.attention_norm  .query  .key  .value  .qkv (fused)  .query_norm  .key_norm
///     layers.N.attention_output  .ffn_norm  .gate  .up  .down
struct Checkpoint {
  std::string source;  ///< The file or folder, for messages.
  ModelConfig config;
  std::map<std::string, Tensor, std::less<>> tensors;
};

}  // namespace tenon
