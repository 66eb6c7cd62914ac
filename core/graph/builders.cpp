// The builder of each op. It only puts its arguments in the order that abi/ops.h gives them; the
// op's shape rule checks them.

#include <algorithm>
#include <functional>
#include <utility>

#include "core/graph/graph.hpp"
#include "core/graph/shape_rules.hpp"

namespace tenon {
namespace {

void add_weights(Node& node, std::optional<Affine> affine) {
  node.weights.push_back(affine ? std::optional(affine->weight) : std::nullopt);
  node.weights.push_back(affine ? affine->bias : std::nullopt);
}

const char* mul_op(Operand x, uint32_t factors) {
  return factors == 1 || factors == x.columns ? TENON_OP_MUL : TENON_OP_MUL_2;
}

}  // namespace

Operand Graph::embed(std::string_view name, WeightId table,
                     const tenon_embed_attributes& attributes) {
  return append(make_node(TENON_OP_EMBED, name, {}, {table}, attributes))[0];
}

Operand Graph::select_rows(std::string_view name, Operand x) {
  return append(make_node(TENON_OP_SELECT_ROWS, name, {x}))[0];
}

Operand Graph::supply_rows(std::string_view name, Operand x, Operand rows,
                           const tenon_supply_rows_attributes& attributes) {
  return append(make_node(TENON_OP_SUPPLY_ROWS, name, {x, rows}, {}, attributes))[0];
}

Operand Graph::argmax(std::string_view name, Operand x) {
  return append(make_node(TENON_OP_ARGMAX, name, {x}))[0];
}

Operand Graph::norm(std::string_view name, Operand x, Affine gain,
                    const tenon_norm_attributes& attributes) {
  return append(make_node(TENON_OP_NORM, name, {x}, {gain.weight, gain.bias}, attributes))[0];
}

std::vector<Operand> Graph::linear(std::string_view name, Operand x,
                                   std::span<const Affine> projections) {
  Node node = make_node(TENON_OP_LINEAR, name, {x});
  for (const Affine& projection : projections) add_weights(node, projection);
  return append(std::move(node));
}

Operand Graph::linear(std::string_view name, Operand x, Affine projection) {
  return linear(name, x, std::span(&projection, 1))[0];
}

Operand Graph::linear_by_head(std::string_view name, Operand x,
                              std::span<const Affine> projections) {
  Node node = make_node(TENON_OP_LINEAR_2, name, {x});
  for (const Affine& projection : projections) add_weights(node, projection);
  return append(std::move(node))[0];
}

Operand Graph::lora(std::string_view name, Operand x, Operand base,
                    std::span<const std::optional<LowRank>> adapters) {
  Node node = make_node(TENON_OP_LORA, name, {x, base});
  for (const std::optional<LowRank>& adapter : adapters) {
    if (adapter) {
      node.weights.insert(node.weights.end(), {adapter->down, adapter->up});
    } else {
      node.weights.resize(node.weights.size() + 2);
    }
  }
  return append(std::move(node))[0];
}

Operand Graph::activation(std::string_view name, Operand x, std::optional<Operand> factor,
                          const tenon_activation_attributes& attributes) {
  Node node = make_node(TENON_OP_ACTIVATION, name, {x}, {}, attributes);
  if (factor) node.inputs.push_back(*factor);
  return append(std::move(node))[0];
}

Operand Graph::add(std::string_view name, Operand a, Operand b) {
  return append(make_node(TENON_OP_ADD, name, {a, b}))[0];
}

Operand Graph::mul(std::string_view name, Operand x, Operand factor) {
  return append(make_node(mul_op(x, factor.columns), name, {x, factor}))[0];
}

Operand Graph::mul_by_vector(std::string_view name, Operand x, WeightId factor) {
  return append(make_node(mul_op(x, weight(factor).columns), name, {x}, {factor}))[0];
}

Operand Graph::concat(std::string_view name, std::vector<Operand> parts, uint32_t runs) {
  return append(
      make_node(TENON_OP_CONCAT, name, std::move(parts), {}, tenon_concat_attributes{runs}))[0];
}

Operand Graph::sum(std::string_view name, Operand x, const tenon_sum_attributes& attributes) {
  return append(make_node(TENON_OP_SUM, name, {x}, {}, attributes))[0];
}

Operand Graph::softmax(std::string_view name, Operand x,
                       const tenon_softmax_attributes& attributes) {
  return append(make_node(TENON_OP_SOFTMAX, name, {x}, {}, attributes))[0];
}

Operand Graph::mix(std::string_view name, Operand x, Operand weights,
                   const tenon_mix_attributes& attributes) {
  return append(make_node(TENON_OP_MIX, name, {x, weights}, {}, attributes))[0];
}

Operand Graph::rope(std::string_view name, Operand x, WeightId frequencies,
                    const tenon_rope_attributes& attributes, std::optional<WeightId> axes) {
  if (axes)
    return append(make_node(TENON_OP_ROPE_2, name, {x}, {frequencies, axes}, attributes))[0];
  return append(make_node(TENON_OP_ROPE, name, {x}, {frequencies}, attributes))[0];
}

Operand Graph::strided_rope(std::string_view name, Operand x, WeightId frequencies,
                            const tenon_rope_3_attributes& attributes) {
  return append(make_node(TENON_OP_ROPE_3, name, {x}, {frequencies}, attributes))[0];
}

Routing Graph::moe_route(std::string_view name, Operand logits,
                         const tenon_moe_route_attributes& attributes,
                         std::optional<WeightId> scales) {
  const std::vector<Operand>& outputs =
      append(make_node(TENON_OP_MOE_ROUTE, name, {logits}, {scales}, attributes));
  return {outputs[0], outputs[1]};
}

Routing Graph::moe_route_by_scores(std::string_view name, Operand logits,
                                   const tenon_moe_route_2_attributes& attributes,
                                   std::optional<WeightId> scales,
                                   std::optional<WeightId> selection_bias,
                                   std::optional<Operand> ids) {
  Node node = make_node(TENON_OP_MOE_ROUTE_2, name, {logits}, {scales, selection_bias}, attributes);
  if (ids) node.inputs.push_back(*ids);
  const std::vector<Operand>& outputs = append(std::move(node));
  return {outputs[0], outputs[1]};
}

Operand Graph::moe_experts(std::string_view name, Operand x, Operand top_k_ids,
                           std::span<const Expert> experts,
                           const tenon_moe_experts_attributes& attributes,
                           std::span<const uint32_t> ids) {
  const bool is_gated = experts.empty() || experts.front().up;
  const char* op = is_gated ? TENON_OP_MOE_EXPERTS : TENON_OP_MOE_EXPERTS_2;
  if (std::ranges::any_of(experts, &Expert::has_scales)) op = TENON_OP_MOE_EXPERTS_3;
  Node node = make_node(op, name, {x, top_k_ids}, {}, attributes);
  if (!ids.empty()) {
    const bool ascends = std::ranges::adjacent_find(ids, std::greater_equal()) == ids.end();
    expect_of(node, ids.size() == experts.size() && ascends,
              "it needs an id for each expert, in ascending order");
    expect_of(node, ids.back() < max_expert_ids, "there are too many experts");
  }
  for (size_t i = 0; i < experts.size(); ++i) {
    if (!ids.empty()) node.weights.resize(size_t{ids[i]} * TENON_WEIGHTS_PER_EXPERT);
    expect_of(node, experts[i].up.has_value() == is_gated, "all experts or none must be gated");
    add_weights(node, experts[i].gate);
    add_weights(node, experts[i].up);
    add_weights(node, experts[i].down);
  }
  return append(std::move(node))[0];
}

Operand Graph::moe_combine(std::string_view name, Operand results, Operand routing_weights) {
  return append(make_node(TENON_OP_MOE_COMBINE, name, {results, routing_weights}))[0];
}

void Graph::kv_write(std::string_view name, Operand keys, Operand values, PoolId pool) {
  append(make_node(TENON_OP_KV_WRITE, name, {keys, values}, {}, {}, pool));
}

Operand Graph::attention(std::string_view name, Operand queries, PoolId pool,
                         const tenon_attention_attributes& attributes,
                         std::optional<WeightId> sinks, std::optional<WeightId> relative_bias) {
  const bool has_centred_window =
      attributes.sees_ahead == TENON_AHEAD_SEQUENCE && attributes.window != 0;
  if (attributes.sees_ahead == TENON_AHEAD_SPAN || has_centred_window || relative_bias) {
    return append(make_node(TENON_OP_ATTENTION_2, name, {queries}, {sinks, relative_bias},
                            attributes, pool))[0];
  }
  return append(make_node(TENON_OP_ATTENTION, name, {queries}, {sinks}, attributes, pool))[0];
}

Operand Graph::attention_with_row_bias(std::string_view name, Operand queries, Operand sinks,
                                       Operand bias, PoolId pool,
                                       const tenon_attention_attributes& attributes) {
  return append(
      make_node(TENON_OP_ATTENTION_3, name, {queries, sinks, bias}, {}, attributes, pool))[0];
}

void Graph::latent_write(std::string_view name, Operand entries, PoolId pool) {
  append(make_node(TENON_OP_LATENT_WRITE, name, {entries}, {}, {}, pool));
}

LatentResult Graph::latent_attention(std::string_view name, Operand queries, PoolId pool,
                                     const tenon_latent_attention_attributes& attributes,
                                     const LatentInputs& inputs) {
  Node node =
      make_node(TENON_OP_LATENT_ATTENTION, name, {queries}, {inputs.sinks}, attributes, pool);
  if (inputs.selection) node.inputs.push_back(*inputs.selection);
  if (inputs.continues)
    node.inputs.insert(node.inputs.end(), {inputs.continues->y, inputs.continues->log_sum_exp});
  const std::vector<Operand>& outputs = append(std::move(node));
  return {outputs[0], outputs[1]};
}

Operand Graph::indexer(std::string_view name, Operand queries, std::optional<Operand> head_weights,
                       PoolId pool, const tenon_indexer_attributes& attributes) {
  Node node = make_node(TENON_OP_INDEXER, name, {queries}, {}, attributes, pool);
  if (head_weights) node.inputs.push_back(*head_weights);
  return append(std::move(node))[0];
}

Operand Graph::causal_conv1d(std::string_view name, Operand x, Affine filter,
                             const tenon_causal_conv1d_attributes& attributes) {
  return append(
      make_node(TENON_OP_CAUSAL_CONV1D, name, {x}, {filter.weight, filter.bias}, attributes))[0];
}

Operand Graph::gated_delta(std::string_view name, const DeltaInputs& inputs, WeightId rate,
                           WeightId bias, const tenon_gated_delta_attributes& attributes) {
  const auto& [queries, keys, values, a, b] = inputs;
  return append(make_node(TENON_OP_GATED_DELTA, name, {queries, keys, values, a, b}, {rate, bias},
                          attributes))[0];
}

Operand Graph::selective_scan(std::string_view name, const ScanInputs& inputs,
                              const ScanWeights& weights,
                              const tenon_selective_scan_attributes& attributes) {
  return append(make_node(TENON_OP_SELECTIVE_SCAN, name, {inputs.x, inputs.b, inputs.c, inputs.dt},
                          {weights.rate, weights.bias, weights.skip}, attributes))[0];
}

Operand Graph::compress(std::string_view name, Operand values, Operand gates, WeightId bias,
                        const tenon_compress_attributes& attributes) {
  return append(make_node(TENON_OP_COMPRESS, name, {values, gates}, {bias}, attributes))[0];
}

}  // namespace tenon
