#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/models/cache_options.hpp"
#include "core/models/families.hpp"
#include "core/models/inventory.hpp"

namespace tenon {

struct Heads {
  Operand queries;
  Operand keys;
  Operand values;
};

/// What a family adds to its attention scores.
struct ScoreWeights {
  std::optional<WeightId> sinks;
  std::optional<WeightId> relative_bias;
};

struct LatentLayout {
  uint32_t heads = 1;
  uint32_t stride = 1;
  uint32_t window = 0;
  bool may_evict = false;  ///< Whether the user's cache window can apply to it.
};

/// The parts that families are built from. Each takes its tensors by their role in the current
/// layer, and each matmul takes its adapters too.
class ModelBuilder {
 public:
  ModelBuilder(const Checkpoint& checkpoint, const CacheOptions& cache);
  ModelBuilder(const ModelBuilder&) = delete;
  ModelBuilder& operator=(const ModelBuilder&) = delete;

  /// Runs `build`, and gives up the program. Fails if it has left a tensor unused.
  Program finish(const std::function<void()>& build);

  /// The tensors and nodes that follow belong to this layer, or to none.
  void enter_layer(std::optional<uint32_t> layer);
  const HeadConfig& layer_heads() const { return heads_; }

  /// The file or folder, for messages.
  std::string_view source() const { return source_; }

  /// Adds a tensor of the file, or one that is made from it.
  WeightId add_weight(const Tensor& tensor);
  WeightId vector(std::string_view role, uint32_t columns);
  Affine affine(const Matrix& matrix);

  Operand embed_tokens();

  /// Puts the features of images in place of their rows of `x`, if the model has a vision encoder.
  Operand with_images(Operand x);

  /// DeepStack: adds the current layer's further features, if it has any, to the rows of images.
  Operand add_deepstack(Operand x);

  Operand embed(std::string_view role, uint32_t rows, uint32_t columns, uint32_t index);

  /// A value of one column that depends only on each row's position. It is looked up in a table
  /// that covers the context.
  Operand by_position(std::string_view name, std::function<float(uint32_t position)> value);

  /// Normalizes each run of `width` columns; by default, the whole row.
  Operand rms_norm(std::string_view role, Operand x, std::optional<uint32_t> width = {});
  Operand unweighted_norm(std::string_view name, Operand x, uint32_t width);
  Operand layer_norm(std::string_view role, Operand x, std::optional<float> epsilon = {},
                     Bias bias = Bias::required);
  Operand scale(std::string_view name, Operand x, double factor);

  /// Multiplies one input by several matrices, as one matmul node.
  std::vector<Operand> multiply(std::string_view name, Operand x, std::span<const Matrix> matrices);
  Operand project(std::string_view role, Operand x, uint32_t outputs, Bias bias = Bias::optional);
  std::vector<Operand> project(std::string_view joined, Operand x,
                               std::initializer_list<Inventory::Part> parts,
                               Bias bias = Bias::optional);

  /// Multiplies each equal run of `x`, such as a head, by a matrix of its own.
  Operand multiply_heads(std::string_view name, Operand x, std::span<const Matrix> matrices);

  /// The QKV projection, with as many key and value heads as GQA gives the layer.
  Heads project_heads(Operand x, Bias bias = Bias::optional);

  /// The same, and in the same matmul the logits of a gate on the attention's result.
  std::pair<Heads, Operand> project_gated_heads(Operand x, uint32_t gates);

  /// QK-norm: an RMS norm over each head of the queries and the keys.
  Heads qk_norm(Heads heads);

  tenon_activation_attributes activation() const;
  Operand activate(Operand x, std::optional<Operand> factor = {});

  /// A causal convolution of each column, with the config's number of taps.
  Operand convolve(std::string_view role, Operand x);

  Operand rope(std::string_view name, Operand x);

  /// Rotates the queries and the keys.
  Heads rope(Heads heads);

  /// Those of the config's RoPE, for a cache that keeps them for good. So it refuses LongRoPE.
  std::vector<float> fixed_frequencies() const;

  /// For a rotation that the config alone does not describe. Layers share the weight.
  WeightId frequencies(std::vector<float> values);

  float attention_scale() const;

  /// Caches the keys and values, in a pool that keeps the layer's window.
  PoolId cache(Operand keys, Operand values);

  /// Writes `entries` to a new latent cache.
  PoolId cache_latents(std::string_view name, Operand entries, const LatentLayout& layout = {});

  /// Caches the keys and values, and attends over the layer's window.
  Operand attend(const Heads& heads, const ScoreWeights& weights = {});

  /// Attends over the KV cache of the latest layer that has this one's window (KV sharing).
  Operand attend_to_cache(Operand queries, const ScoreWeights& weights = {});

  /// Drops the rows that need no logits, once the last KV cache is written and so no row depends on
  /// another. In earlier layers it returns `x`.
  Operand select_output_rows(std::string_view name, Operand x);

  /// Adds the attention, projected by the matrix of that role, to the residual stream `x`.
  Operand add_attention(Operand x, Operand attention, Bias bias = Bias::optional,
                        std::string_view role = "attention_output");

  /// The logits, from the embedding if the head is tied to it. An embedding model gives `x` itself.
  /// `outlier_norm` is the role of a norm that gives `x` a few huge columns.
  Operand head(Operand x, std::string_view outlier_norm = {});

  const ModelConfig& config;
  Inventory tensors;
  Program program;
  Graph& graph = program.graph();
  uint32_t num_kv_shared_layers = 0;  ///< The last layers, which write no KV cache of their own.
  double logit_factor = 1;            ///< Applies before any cap, and not to a bias of the head.
  bool always_rotates_adjacent_pairs = false;  ///< In the files of every format.
  bool repeats_layers = false;  ///< A layer that is entered again shares its weights.

 private:
  struct LongRopeMasks {
    Operand is_short;
    Operand is_long;
  };

  Operand adapt(const Matrix& matrix, Operand x, Operand product);
  Operand multiply_outliers_apart(const Matrix& matrix, Operand x, const Tensor& gain);
  Operand rotate(std::string_view name, Operand x, bool long_rope);
  uint32_t window() const { return config.window_of(*layer_); }
  Retention retention() const;
  uint32_t sees_ahead() const;
  std::optional<WeightId> rope_axes(size_t pairs);

  std::string_view source_;
  bool splits_outliers_;
  CacheOptions cache_;
  std::optional<uint32_t> layer_;
  HeadConfig heads_;
  WeightId embedding_ = 0;
  std::map<std::vector<float>, WeightId> frequencies_;
  std::map<size_t, WeightId> rope_axes_;  ///< By their number of pairs.
  Operand image_features_;
  std::optional<LongRopeMasks> long_rope_masks_;

  /// With `repeats_layers`: the weights made from each tensor, and how many this visit has taken.
  std::map<std::pair<uint32_t, std::string>, std::vector<WeightId>> layer_weights_;
  std::map<std::string, size_t> taken_weights_;
  std::map<uint32_t, PoolId> latest_pools_;  ///< By window.
};

}  // namespace tenon
