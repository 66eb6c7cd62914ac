// Plans the ops that read or write the KV cache or recurrent state.

#include <algorithm>
#include <string>

#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {
namespace {

/// Up to this many rows are too few to fill a GPU, so their KV splits run in parallel (flash
/// decoding).
constexpr uint32_t max_split_kv_rows = 16;

KvCache cache_of(const Node& node) {
  return {node.pages(), node.pool_heads, node.pool_head_dim, node.pool_bits};
}

}  // namespace

void plan_kv_write(Planner& p, const Node& node) {
  const tenon_operand& keys = node.inputs[0];
  const KvCache cache = cache_of(node);
  const uint64_t runs = product_of(cache.heads, 2, divide_up(cache.head_dim, run_columns));
  p.launch({p.rows(keys), blocks_for(runs)},
           KvWrite{p.step(keys), cache, p.floats(keys), p.floats(node.inputs[1])});
}

void plan_attention(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  Attention a{.step = p.step(y),
              .cache = cache_of(node),
              .op = node.attributes<tenon_attention_attributes>(),
              .tile_rows = 1,
              .sinks = node.vector(0),
              .queries = p.floats(node.inputs[0]),
              .y = p.floats(y)};
  const uint32_t group = a.op.heads / a.cache.heads;
  const uint32_t tiles = narrowed(product_of(a.cache.heads, divide_up(group, tile_queries),
                                             divide_up(a.cache.head_dim, tile_dims)));
  const Address partials =
      p.temporary(product_of(std::min(p.max_rows(y), max_split_kv_rows), a.op.heads, kv_splits,
                             2 + a.cache.head_dim, sizeof(float)));
  if (p.rows(y) > max_split_kv_rows) {
    a.tile_rows = std::max(tile_queries / group, 1U);
    return p.launch({divide_up(p.rows(y), a.tile_rows), tiles}, a);
  }
  a.partials = {partials};
  p.launch({p.rows(y), tiles, std::min(kv_splits, divide_up(p.context(), page_tokens))}, a);
  p.launch({p.rows(y), blocks_for(y.columns)}, MergeKvSplits{a});
}

void plan_convolution(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const uint32_t taps = node.attributes<tenon_causal_conv1d_attributes>().taps;
  if (taps > max_taps) plugin::refuse("no kernel for over " + std::to_string(max_taps) + " taps");
  p.launch({p.sequences(), blocks_for(y.columns)},
           Convolution{p.step(y), node.pages(), taps, node.vector(0), node.vector(1),
                       p.floats(node.inputs[0]), p.floats(y)});
}

void plan_gated_delta(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const auto op = node.attributes<tenon_gated_delta_attributes>();
  if (node.inputs[1].columns / op.key_heads > max_key_dim) {
    plugin::refuse("no kernel for keys of over " + std::to_string(max_key_dim) + " dimensions");
  }
  const auto input = [&](size_t index) { return p.floats(node.inputs[index]); };
  p.launch({p.sequences(), blocks_for(product_of(y.columns, delta_lanes))},
           GatedDelta{p.step(y), node.pages(), op, node.vector(0), node.vector(1), input(0),
                      input(1), input(2), input(3), input(4), p.floats(y)});
}

}  // namespace tenon::gpu
