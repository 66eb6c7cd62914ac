// Plans attention: one launch on tensor cores, or two of the exact kernels.

#include <algorithm>

#include "attention_schedule.hpp"
#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {
namespace {

void launch_on_tensor_cores(Planner& p, Grid grid, const MmaAttention& a, AttentionShape shape) {
  if (shape.dims == 64) return p.launch(grid, MmaAttention64{a}, shape.shared_bytes());
  if (shape.dims == 128) return p.launch(grid, MmaAttention128{a}, shape.shared_bytes());
  p.launch(grid, MmaAttention256{a}, shape.shared_bytes());
}

}  // namespace

void plan_attention(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const uint32_t dims = node.pool_head_dim;
  const AttentionShape shape{dims <= 64 ? 64 : dims <= 128 ? 128 : max_mma_head_dim};
  const bool rounds = dims % run_columns == 0 && y.columns % panel_columns == 0;
  Attention a{.step = p.step(y),
              .cache = node.cache(),
              .op = node.attributes<tenon_attention_attributes>(),
              .work_list = node.work_list,
              .sinks = node.vector(0),
              .queries = p.floats(node.inputs[0]),
              .y = rounds ? p.result(y) : Result{p.floats(y)},
              .partial_floats = partial_sums + shape.value_dims()};
  if (node.has_relative_bias()) {
    a.bias = node.vector(1);
    a.bias_reach = node.weights[1].columns / a.op.heads / 2;
  }
  const uint32_t slots = std::min(p.max_rows(y), max_split_rows);
  a.partials = {p.temporary(product_of(slots, a.op.heads, divide_up(dims, tile_dims), kv_splits,
                                       a.partial_floats, sizeof(float)))};

  const AttentionSchedule schedule(node, p.traits());
  const Grid grid{schedule.blocks(), schedule.max_work(p.rows(y), p.limits())};
  if (node.attends_by_mma) {
    return launch_on_tensor_cores(
        p, grid, {a, p.tickets(narrowed(product_of(slots, grid.x))), grid.x}, shape);
  }
  p.launch(grid, a);
  p.launch({std::min(p.rows(y), slots), blocks_for(a.op.heads * divide_up(dims, 4))},
           MergeKvSplits{a});
}

}  // namespace tenon::gpu
