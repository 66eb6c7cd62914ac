#pragma once

#include <any>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <typeindex>
#include <vector>

#include <tenon/abi/ops.h>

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

/// The attention settings that may differ between full and sliding-window layers.
struct HeadConfig {
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
  RopeConfig rope;
  uint32_t heads = 0;  ///< Of the queries. In ModelConfig::sliding, 0 is as in the other layers.
};

/// A mixture of experts (MoE). A dense model has a count of 0.
struct ExpertConfig {
  uint32_t count = 0;
  uint32_t top_k = 0;           ///< The experts that the router picks for each token.
  uint32_t width = 0;           ///< The intermediate size of each expert's MLP.
  uint32_t shared_width = 0;    ///< That of the shared expert, which every token uses; 0 for none.
  bool norm_topk_prob = true;   ///< Rescale the top-k routing weights to add up to 1.
  uint32_t dense_layers = 0;    ///< The first layers, which have no experts. GGUF states it.
  bool has_shared_gate = true;  ///< A sigmoid of one output weights the shared expert.

  /// A TENON_SCORE_ constant. Without a softmax, each expert may have a bias on its being chosen.
  uint32_t scoring = TENON_SCORE_SOFTMAX;
  float scale = 1;  ///< Multiplies the routing weights.
  uint32_t groups =
      1;  ///< If there are several, a token's experts are from the best `kept_groups`.
  uint32_t kept_groups = 1;
};

/// How an embedding model pools a text's hidden states into one vector, and what follows that. A
/// reranker is one that ends in a score.
struct EmbeddingConfig {
  enum class Pooling { mean, first, last };
  enum class Activation { none, tanh, relu, gelu, silu };

  Pooling pooling = Pooling::mean;
  bool normalizes = true;  ///< Scale the vector to an L2 norm of 1.

  /// After each of sentence-transformers' Dense modules, whose roles are `dense_role()`.
  std::vector<Activation> dense;

  /// 0 in an embedding model. A reranker has one logit, or those of "yes" and "no".
  uint32_t labels = 0;
  Activation classifier_activation =
      Activation::tanh;  ///< After "classifier_dense", if it has one.

  /// They are numbered as modules: the transformer is 0, and the pooling 1.
  static std::string dense_role(size_t index) { return "dense_" + std::to_string(2 + index); }
};

/// How a decoder takes the rows of images.
struct ImageInput {
  /// The layers in which the rows of one image see each other.
  enum class TwoWay { nowhere, in_sliding_layers, everywhere };

  TwoWay two_way = TwoWay::nowhere;
  uint32_t padding_token = 0;  ///< Whose per-layer embeddings an image's rows get.

  /// For M-RoPE, the pairs that time, y and x each take. They are interleaved. Else empty.
  std::vector<uint32_t> rope_sections;

  // These come from its vision encoder. Without one, its graph takes no images.
  bool is_enabled = false;
  uint32_t deepstack_layers = 0;  ///< The first layers, after each of which features are added.
  uint32_t two_way_rows = 0;      ///< The most rows that must be computed in one step.
  uint64_t encoder_bytes = 0;     ///< About what the encoder will take, once it is loaded.
};

/// A model's shape, in the same terms whatever file it came from.
struct ModelConfig {
  enum class Activation { silu, gelu_tanh, gelu_erf, relu_squared };

  std::string family;  ///< The name of a ModelFamily.
  uint32_t vocabulary = 0;
  uint32_t context = 0;  ///< The longest sequence that the model is made for.
  uint32_t layers = 0;
  uint32_t hidden = 0;
  uint32_t feed_forward = 0;  ///< The intermediate size of a dense MLP.
  uint32_t heads = 0;
  uint32_t kv_heads = 0;  ///< Fewer than `heads` in grouped-query attention (GQA).
  uint32_t head_dim = 0;

  /// In multi-head latent attention (MLA), the size of the cached latent, and else 0. `head_dim` is
  /// then the part of each head that RoPE rotates.
  uint32_t latent_dim = 0;

  float norm_epsilon = 0;
  Activation activation = Activation::silu;
  RopeConfig rope;
  std::vector<uint32_t> windows;      ///< Per layer, the sliding window; 0 for none. May be empty.
  std::optional<HeadConfig> sliding;  ///< If set, it holds for the layers that have a window.

  // Each of these is 0 if the model does not set it.
  float attention_scale = 0;  ///< In place of 1 / sqrt(head_dim).
  float attention_cap = 0;    ///< The soft cap on attention scores.
  float logit_cap = 0;        ///< The soft cap on the logits.

  ExpertConfig experts;
  ImageInput images;

  std::vector<bool> recurrent;  ///< Per layer, whether a state replaces its KV cache. May be empty.
  uint32_t conv_kernel = 0;     ///< The taps of the causal convolution in such a layer.

  /// The tensors have their heads in the order that the family's `gguf.reorder_heads` gives.
  bool has_gguf_head_order = false;

  /// If set, the model has no head: it gives its last hidden states in place of logits.
  std::optional<EmbeddingConfig> embedding;
  bool is_encoder = false;  ///< Attention is bidirectional, and a window reaches both ways.

  /// The settings that only some families have, in structs that their files define.
  std::map<std::type_index, std::any> family_configs;

  /// One of those. Until one of its members is set, all have their defaults.
  template <class FamilyConfig>
  FamilyConfig& own() {
    return std::any_cast<FamilyConfig&>(
        family_configs.try_emplace(typeid(FamilyConfig), FamilyConfig{}).first->second);
  }

  template <class FamilyConfig>
  const FamilyConfig& own() const {
    static const FamilyConfig defaults{};
    const auto found = family_configs.find(typeid(FamilyConfig));
    return found != family_configs.end() ? std::any_cast<const FamilyConfig&>(found->second)
                                         : defaults;
  }

  bool reranks() const { return embedding && embedding->labels > 0; }
  bool is_recurrent(uint32_t layer) const { return layer < recurrent.size() && recurrent[layer]; }
  uint32_t window_of(uint32_t layer) const { return layer < windows.size() ? windows[layer] : 0; }

  HeadConfig heads_of(uint32_t layer) const {
    HeadConfig own =
        sliding && window_of(layer) > 0 ? *sliding : HeadConfig{kv_heads, head_dim, rope};
    if (own.heads == 0) own.heads = heads;
    return own;
  }
};

}  // namespace tenon
