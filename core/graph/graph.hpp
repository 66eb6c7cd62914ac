#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/graph/node.hpp"
#include "core/graph/tensor.hpp"
#include "core/support/token.hpp"

namespace tenon {

/// A weight with its bias, if it has one.
struct Affine {
  WeightId weight = 0;
  std::optional<WeightId> bias;
};

/// The A and B matrices of one LoRA adapter, in f32, with its scale folded in.
struct LowRank {
  WeightId down = 0;  ///< rank x inputs.
  WeightId up = 0;    ///< outputs x rank.
};

/// The outputs of an MoE router. Each has top_k columns, from the best expert down.
struct Routing {
  Operand experts;  ///< The top-k expert ids, as whole numbers in f32.
  Operand shares;   ///< The routing weights.
};

/// One MLP: down(activation(gate(x)) * up(x)), or without `up`, down(activation(gate(x))).
struct Expert {
  Affine gate;
  std::optional<Affine> up;
  Affine down;
  bool has_scales = false;  ///< Each has a bias vector, which begins with the matrix's scale.
};

/// The outputs of attention over a latent cache. Attention over another can continue from them.
struct LatentResult {
  Operand y;
  Operand log_sum_exp;
};

/// What latent attention takes besides its queries.
struct LatentInputs {
  std::optional<Operand> selection;
  std::optional<LatentResult> continues;
  std::optional<WeightId> sinks;
};

/// An input that the host computes from the tokens, such as the rows of a table that stays on disk.
struct Lookup {
  /// How many tokens before a chunk it may ask for.
  static constexpr size_t max_lookback = 15;

  /// Fills a row for each token from `first` on. Those before are the ones that precede the chunk:
  /// `max_lookback` of them, or else all.
  using Fill =
      std::function<void(std::span<const TokenId> tokens, size_t first, std::span<float> rows)>;

  ValueId value = 0;
  std::function<Fill()> load;  ///< Called when the weights are read, and not for a plan.
};

/// The inputs of a Gated DeltaNet layer. The gates have one column for each value head.
struct DeltaInputs {
  Operand queries;
  Operand keys;
  Operand values;
  Operand a;  ///< The decay gate, before its softplus.
  Operand b;  ///< The write strength (beta), before its sigmoid.
};

/// The inputs of a Mamba-2 layer's scan.
struct ScanInputs {
  Operand x;
  Operand b;
  Operand c;
  Operand dt;  ///< Each head's time step, before its bias and softplus.
};

/// Each has one f32 for each head.
struct ScanWeights {
  WeightId rate = 0;
  WeightId bias = 0;
  WeightId skip = 0;
};

/// A model's computation, as nodes in the order that they run. abi/ops.md defines the ops, and
/// ops.hpp has the host's table of them. Every builder checks shapes, so plugins see only
/// well-formed nodes.
class Graph {
 public:
  Operand add_input(uint32_t columns, RowSet rows = RowSet::all);

  /// An input for supply_rows(). Steps without images neither fill nor copy it.
  Operand add_sparse_input(uint32_t columns);
  Operand add_lookup(uint32_t columns, std::function<Lookup::Fill()> load);
  WeightId add_weight(Tensor tensor);
  PoolId add_pool(PoolShape shape);

  /// Adds a weight vector filled with `value`: a constant factor, or the gain of an unweighted
  /// norm.
  WeightId add_constant(float value, uint32_t columns = 1);

  /// Makes a value an output of the graph, which the host can read after each step.
  void keep(ValueId value) { values_.at(value).is_kept = true; }

  /// The nodes that follow belong to this stage. Program::begin_stage() calls it.
  void enter_stage(StageId stage) { stage_ = stage; }

  /// The nodes that follow belong to this layer, or to none.
  void enter_layer(std::optional<uint32_t> layer) { layer_ = layer; }

  Operand embed(std::string_view name, WeightId table, const tenon_embed_attributes& attributes);
  Operand select_rows(std::string_view name, Operand x);
  Operand supply_rows(std::string_view name, Operand x, Operand rows,
                      const tenon_supply_rows_attributes& attributes);

  /// Two columns: the index of each row's largest element, and that element.
  Operand argmax(std::string_view name, Operand x);
  Operand norm(std::string_view name, Operand x, Affine gain,
               const tenon_norm_attributes& attributes);
  std::vector<Operand> linear(std::string_view name, Operand x,
                              std::span<const Affine> projections);
  Operand linear(std::string_view name, Operand x, Affine projection);

  /// A batched matmul, with one matrix for each equal run of `x`, such as a head.
  Operand linear_by_head(std::string_view name, Operand x, std::span<const Affine> projections);

  /// Multi-LoRA: adds each row's low-rank delta of `x` to `base`, the base model's matmul of `x`.
  /// `adapters[i]` is for the sequences whose adapter is i + 1.
  Operand lora(std::string_view name, Operand x, Operand base,
               std::span<const std::optional<LowRank>> adapters);
  Operand activation(std::string_view name, Operand x, std::optional<Operand> factor,
                     const tenon_activation_attributes& attributes);
  Operand add(std::string_view name, Operand a, Operand b);

  /// Elementwise. The factor has the columns of `x`, or one for each equal run of them.
  Operand mul(std::string_view name, Operand x, Operand factor);
  Operand mul_by_vector(std::string_view name, Operand x, WeightId factor);

  /// Joins the parts' columns. With several `runs`, it joins each of those, such as a head, apart.
  Operand concat(std::string_view name, std::vector<Operand> parts, uint32_t runs = 1);
  Operand sum(std::string_view name, Operand x, const tenon_sum_attributes& attributes);
  Operand softmax(std::string_view name, Operand x, const tenon_softmax_attributes& attributes);
  Operand mix(std::string_view name, Operand x, Operand weights,
              const tenon_mix_attributes& attributes);

  /// With `axes`, which has the TENON_AXIS_ constant of each frequency, it is M-RoPE.
  Operand rope(std::string_view name, Operand x, WeightId frequencies,
               const tenon_rope_attributes& attributes, std::optional<WeightId> axes = {});
  Operand strided_rope(std::string_view name, Operand x, WeightId frequencies,
                       const tenon_rope_3_attributes& attributes);

  Routing moe_route(std::string_view name, Operand logits,
                    const tenon_moe_route_attributes& attributes,
                    std::optional<WeightId> scales = {});

  /// With `ids`, those experts are taken, and only their routing weights are computed.
  Routing moe_route_by_scores(std::string_view name, Operand logits,
                              const tenon_moe_route_2_attributes& attributes,
                              std::optional<WeightId> scales,
                              std::optional<WeightId> selection_bias,
                              std::optional<Operand> ids = {});

  /// Runs each row through its top-k experts. `ids` has the id of each of `experts`, in ascending
  /// order; if it is empty, they count from 0.
  Operand moe_experts(std::string_view name, Operand x, Operand top_k_ids,
                      std::span<const Expert> experts,
                      const tenon_moe_experts_attributes& attributes,
                      std::span<const uint32_t> ids = {});
  Operand moe_combine(std::string_view name, Operand results, Operand routing_weights);

  /// Gives a moe_experts node a second output: the MLPs' intermediate activations, which are the
  /// inputs of the down projections. Calibration reads them.
  Operand expose_hidden_rows(size_t node);

  /// Some experts of a layer, as a node of their own.
  struct ExpertPart {
    std::string_view name;
    std::vector<uint32_t> ids;
  };

  /// Expert parallelism: replaces a moe_experts node by one for each part, and their sum. The index
  /// of each later node grows by two.
  void split_experts(size_t node, const ExpertPart& first, const ExpertPart& second);

  void kv_write(std::string_view name, Operand keys, Operand values, PoolId pool);

  /// Paged attention over the KV cache in `pool`, which several layers may share. It is
  /// grouped-query attention (GQA) if the pool has fewer heads than the queries.
  Operand attention(std::string_view name, Operand queries, PoolId pool,
                    const tenon_attention_attributes& attributes,
                    std::optional<WeightId> sinks = {}, std::optional<WeightId> relative_bias = {});

  /// The same, where each row has its own sinks, and its own bias for each head and distance.
  Operand attention_with_row_bias(std::string_view name, Operand queries, Operand sinks,
                                  Operand bias, PoolId pool,
                                  const tenon_attention_attributes& attributes);

  void latent_write(std::string_view name, Operand entries, PoolId pool);
  LatentResult latent_attention(std::string_view name, Operand queries, PoolId pool,
                                const tenon_latent_attention_attributes& attributes,
                                const LatentInputs& inputs = {});

  /// Selects each row's top-k entries of the pool, for sparse attention.
  Operand indexer(std::string_view name, Operand queries, std::optional<Operand> head_weights,
                  PoolId pool, const tenon_indexer_attributes& attributes);

  /// The recurrent ops add their own pools of state. The filter is one vector, [taps][columns].
  Operand causal_conv1d(std::string_view name, Operand x, Affine filter,
                        const tenon_causal_conv1d_attributes& attributes);
  Operand gated_delta(std::string_view name, const DeltaInputs& inputs, WeightId rate,
                      WeightId bias, const tenon_gated_delta_attributes& attributes);
  Operand selective_scan(std::string_view name, const ScanInputs& inputs,
                         const ScanWeights& weights,
                         const tenon_selective_scan_attributes& attributes);
  Operand compress(std::string_view name, Operand values, Operand gates, WeightId bias,
                   const tenon_compress_attributes& attributes);

  /// Copies a node from `source`, with its weights unless `source` is this graph. `inputs` and
  /// `pool` belong to this graph, and must have the shapes of the originals.
  const Node& adopt(const Graph& source, Node node, std::vector<Operand> inputs,
                    std::optional<PoolId> pool);

  std::span<const Node> nodes() const { return nodes_; }
  std::span<const ValueInfo> values() const { return values_; }
  std::span<const Tensor> weights() const { return weights_; }
  std::span<const PoolShape> pools() const { return pools_; }
  std::span<const Lookup> lookups() const { return lookups_; }
  std::span<const Retention> page_groups() const { return page_groups_; }

  const Tensor& weight(WeightId id) const { return weights_.at(id); }
  const PoolShape& pool(PoolId id) const { return pools_.at(id); }
  RowSet rows_of(Operand operand) const { return values_.at(operand.value).rows; }

 private:
  /// A node of the current layer, with no outputs yet. `op` is a TENON_OP_ constant.
  Node make_node(std::string_view op, std::string_view name, std::vector<Operand> inputs,
                 std::vector<std::optional<WeightId>> weights = {},
                 Node::Attributes attributes = {}, std::optional<PoolId> pool = {}) const;

  /// Checks a node by its op's shape rule and adds it. Returns its new outputs.
  const std::vector<Operand>& append(Node node);

  Operand add_value(RowSet rows, uint32_t columns);

  std::vector<Node> nodes_;
  std::vector<ValueInfo> values_;
  std::vector<Tensor> weights_;
  std::vector<PoolShape> pools_;
  std::vector<Lookup> lookups_;
  std::vector<Retention> page_groups_;
  StageId stage_ = 0;
  std::optional<uint32_t> layer_;
};

}  // namespace tenon
