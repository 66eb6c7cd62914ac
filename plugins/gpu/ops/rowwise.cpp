#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {
namespace {

Grid by_column(const Planner& p, const tenon_operand& y) {
  return {p.rows(y), blocks_for(y.columns)};
}

/// `inputs` has x, or for a fused residual add, its two terms and their sum.
void launch_norm(Planner& p, const Node& node, Norm inputs) {
  const tenon_operand& y = node.outputs[0];
  Norm a = inputs;
  a.step = p.step(y);
  a.op = node.attributes<tenon_norm_attributes>();
  a.team = a.op.width <= narrow_norm ? warp_lanes : matmul_threads;
  a.gain = node.vector(0);
  a.bias = node.vector(1);
  a.y = a.op.width == y.columns ? p.result(y) : Result{p.floats(y)};
  const uint32_t runs = narrowed(product_of(p.rows(y), y.columns / a.op.width));
  p.launch({divide_up(runs, matmul_threads / a.team)}, a);
}

}  // namespace

void plan_embed(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const bool by_token = node.attributes<tenon_embed_attributes>().index == TENON_EMBED_BY_TOKEN;
  p.launch({p.rows(y), blocks_for(divide_up(y.columns, 8))},
           Embed{p.step(y), node.matrix(0), node.weights[0].format,
                 by_token ? row_token : row_position, p.floats(y)});
}

void plan_select_rows(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  p.launch(by_column(p, y), SelectRows{p.step(y), p.floats(node.inputs[0]), p.floats(y)});
}

void plan_supply_rows(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const bool adds = node.attributes<tenon_supply_rows_attributes>().mode == TENON_SUPPLY_ADDS;
  p.launch(by_column(p, y),
           Arithmetic{p.step(y), adds ? Operation::add_supplied : Operation::take_supplied,
                      p.floats(node.inputs[0]), p.floats(node.inputs[1]), p.floats(y)});
}

void plan_argmax(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  p.launch({p.rows(y)}, Argmax{p.step(y), p.floats(node.inputs[0]), p.floats(y)});
}

void plan_norm(Planner& p, const Node& node) {
  if (plan_heads(p)) return;
  launch_norm(p, node, {.x = p.floats(node.inputs[0])});
}

void plan_activation(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const Activate a{.items = p.items(y),
                   .op = node.attributes<tenon_activation_attributes>(),
                   .items_per_input = 1,
                   .x = p.floats(node.inputs[0]),
                   .factor = node.inputs.size() == 2 ? p.floats(node.inputs[1]) : Rows{},
                   .y = p.result(y)};
  p.launch({p.rows(y), divide_up(y.columns, 4 * block_threads)}, a);
}

void plan_add(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const Rows a = p.floats(node.inputs[0]);
  const Rows b = p.floats(node.inputs[1]);
  const Node* next = p.next();
  if (next != nullptr && next->op->name == TENON_OP_NORM && next->inputs[0].value == y.value &&
      next->inputs[0].columns == y.columns) {
    p.take_next();
    return launch_norm(p, *next, {.x = a, .addend = b, .sum = p.floats(y)});
  }
  p.launch(by_column(p, y), Arithmetic{p.step(y), Operation::add, a, b, p.floats(y)});
}

void plan_mul(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  const Rows factor = node.inputs.size() == 2 ? p.floats(node.inputs[1])
                                              : Rows{node.vector(0), 0, node.weights[0].columns};
  p.launch(by_column(p, y), Arithmetic{p.step(y), Operation::multiply, p.floats(node.inputs[0]),
                                       factor, p.floats(y)});
}

void plan_concat(Planner& p, const Node& node) {
  const uint32_t runs = node.attributes<tenon_concat_attributes>().runs;
  Rows y = p.floats(node.outputs[0]);
  for (const tenon_operand& x : node.inputs) {
    p.launch(by_column(p, x),
             CopyRuns{p.step(x), x.columns / runs, y.columns / runs, p.floats(x), y});
    y.first.address += x.columns / runs * sizeof(float);
  }
}

Rotations rotations_of(const Node& node) {
  return {node.attributes<tenon_rope_attributes>(), node.weights[0].columns, node.vector(0),
          node.weights.size() == 2 ? node.vector(1) : Pointer<float>{}};
}

void plan_rope(Planner& p, const Node& node) {
  if (plan_heads(p)) return;
  const tenon_operand& y = node.outputs[0];
  const Rotations by = rotations_of(node);
  const uint32_t dims = by.op.head_dim;
  p.launch({p.rows(y), blocks_for(product_of(y.columns / dims, dims - by.pairs))},
           Rope{p.step(y), by, p.floats(node.inputs[0]), p.floats(y)});
}

}  // namespace tenon::gpu
