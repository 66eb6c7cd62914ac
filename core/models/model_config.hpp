#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

struct RopeConfig {
  enum class Scaling { none, linear, llama3, yarn };

  double theta = 10000;
  uint32_t dimensions = 0;      ///< Rotated dimensions of each head.
  bool adjacent_pairs = false;  ///< Pairs are (2i, 2i + 1), not (i, i + dimensions / 2).

  Scaling scaling = Scaling::none;
  double factor = 1;
  uint32_t original_context = 0;     ///< llama3, yarn and LongRoPE.
  double low_frequency_factor = 1;   ///< llama3.
  double high_frequency_factor = 4;  ///< llama3.
  double beta_fast = 32;             ///< yarn.
  double beta_slow = 1;              ///< yarn.
  bool truncate = true;              ///< yarn: round the ramp's ends to whole dimensions.

  double attention_factor = 1;  ///< Multiplies sine and cosine. The loader resolves its default.
  std::vector<float> divisors;  ///< If not empty, one per pair, dividing its frequency.

  /// LongRoPE's long factors, which replace `divisors` past the original context.
  std::vector<float> long_divisors;
};

/// What may differ between the layers that see everything and those that slide.
struct HeadConfig {
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
  RopeConfig rope;
};

/// A mixture of experts. A model without one has a count of 0.
struct ExpertConfig {
  uint32_t count = 0;
  uint32_t chosen = 0;        ///< By each row.
  uint32_t width = 0;         ///< Of each expert's feed-forward network.
  uint32_t shared_width = 0;  ///< Of the expert that every row goes through; 0 for none.
  bool normalizes = true;     ///< The chosen experts' shares add up to 1.
  float swiglu_limit = 0;     ///< If not 0, the activation is a SwiGLU that is clamped here,
  float swiglu_slope = 0;     ///< and whose sigmoid has this slope.
};

/// The gated delta nets of a hybrid model.
struct DeltaConfig {
  std::vector<bool> layers;  ///< Per layer, whether it has one in place of attention.
  uint32_t key_heads = 0;
  uint32_t value_heads = 0;
  uint32_t key_dim = 0;
  uint32_t value_dim = 0;
  uint32_t taps = 0;   ///< Of the convolution.
  bool tiled = false;  ///< Value head h goes with key head h % key_heads, and not with h / ratio.
};

/// How an embedding model makes one vector of a text's rows.
struct EmbeddingConfig {
  enum class Pooling { mean, first, last };

  Pooling pooling = Pooling::mean;
  bool normalizes = true;  ///< To a length of 1.
};

/// A model's shape, in the same terms whatever file it came from.
struct ModelConfig {
  enum class Activation { silu, gelu_tanh, gelu_erf };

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
  std::optional<HeadConfig> sliding;  ///< If set, it holds for the layers that have a window.

  // Each of these is 0 if the model does not set it.
  float attention_scale = 0;  ///< In place of 1 / sqrt(head_dim).
  float attention_cap = 0;    ///< A soft bound on attention's scores.
  float logit_cap = 0;        ///< A soft bound on the logits.
  float qkv_limit = 0;        ///< A hard bound on queries, keys and values.

  ExpertConfig experts;
  DeltaConfig delta;

  /// If set, the model has no head: it gives its last hidden rows in place of logits.
  std::optional<EmbeddingConfig> embedding;
  bool is_encoder = false;   ///< Each row sees its whole sequence.
  uint32_t token_types = 0;  ///< BERT's kinds of segment. Every token is of the first.

  // Gemma 4.
  uint32_t layer_input = 0;             ///< The width of the embedding that each layer is given.
  uint32_t borrowing_layers = 0;        ///< The last layers, which read earlier layers' caches.
  uint32_t borrowing_feed_forward = 0;  ///< Their feed-forward width.
  bool keys_are_values = false;         ///< Layers that see everything project only keys.

  uint32_t output_columns() const { return embedding ? hidden : vocabulary; }

  uint32_t window_of(uint32_t layer) const { return layer < windows.size() ? windows[layer] : 0; }

  HeadConfig heads_of(uint32_t layer) const {
    return sliding && window_of(layer) > 0 ? *sliding : HeadConfig{kv_heads, head_dim, rope};
  }
};

}  // namespace tenon
