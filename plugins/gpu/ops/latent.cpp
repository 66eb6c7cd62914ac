// Plans the ops on a latent cache, as dense MLA has them.

#include <algorithm>
#include <string>

#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {
namespace {

LatentCache latent_cache_of(const Node& node) {
  return {node.pages(), node.pool_head_dim, node.pool_bits};
}

}  // namespace

void plan_latent_write(Planner& p, const Node& node) {
  const tenon_operand& entries = node.inputs[0];
  p.launch({p.rows(entries), blocks_for(divide_up(entries.columns, 4))},
           LatentWrite{p.step(entries), latent_cache_of(node), p.floats(entries)});
}

void plan_latent_attention(Planner& p, const Node& node) {
  const tenon_operand& queries = node.inputs[0];
  const auto op = node.attributes<tenon_latent_attention_attributes>();
  if (node.inputs.size() > 1 || node.weights[0].rows != 0)
    plugin::refuse("no kernel for latent attention with a selection, sinks or an earlier part");
  if (queries.columns / op.heads != node.pool_head_dim)
    plugin::refuse("no kernel for keys that are a part of their entries");
  if (node.pool_head_dim > max_latent_dim || op.value_dim > max_latent_value_dim) {
    plugin::refuse("no kernel for keys of over " + std::to_string(max_latent_dim) +
                   " dimensions, or values of over " + std::to_string(max_latent_value_dim));
  }
  // Every bucket takes this room, so that all have the same scratch.
  const uint32_t split_rows = std::min(p.max_rows(queries), max_latent_split_rows);
  const Rows partials = p.temporary_rows(product_of(split_rows, op.heads, latent_splits),
                                         partial_sums + divide_up(op.value_dim, 4) * 4);
  const bool is_split = p.rows(queries) <= split_rows;
  const LatentAttention a{p.step(queries),
                          latent_cache_of(node),
                          op,
                          p.floats(queries),
                          p.floats(node.outputs[0]),
                          p.floats(node.outputs[1]),
                          is_split ? partials : Rows{}};
  p.launch({p.rows(queries), divide_up(op.heads, latent_tile_heads), is_split ? latent_splits : 1},
           a);
  if (is_split) p.launch({p.rows(queries), op.heads}, MergeLatentSplits{a});
}

}  // namespace tenon::gpu
