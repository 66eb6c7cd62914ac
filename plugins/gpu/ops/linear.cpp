// Plans the linear and LoRA ops.

#include <algorithm>

#include "ops/matmul.hpp"
#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {

namespace {

MatmulWeight matmul_weight(const Node& node, size_t output) {
  return {{{node.matrix(2 * output)}}, node.weights[2 * output]};
}

/// The activation that follows the node, if that alone reads its two outputs.
const Node* gated_activation(const Planner& p, const Node& node) {
  const Node* next = p.next();
  const bool gates = node.outputs.size() == 2 && next != nullptr &&
                     next->op->name == TENON_OP_ACTIVATION && next->inputs.size() == 2 &&
                     p.is_only_use(next->inputs[0], node.outputs[0]) &&
                     p.is_only_use(next->inputs[1], node.outputs[1]);
  return gates ? next : nullptr;
}

}  // namespace

Forms input_forms_of_linear(const Node& node) {
  Forms forms;
  for (size_t i = 0; i < node.outputs.size(); ++i) forms.add(matmul_weight(node, i).input_form());
  return forms;
}

void plan_linear(Planner& p, const Node& node) {
  MatmulPlanner matmuls(p, node.inputs[0], p.items(node.inputs[0]));
  std::vector<MatmulWeight> weights;
  weights.reserve(node.outputs.size());
  for (size_t i = 0; i < node.outputs.size(); ++i) weights.push_back(matmul_weight(node, i));
  const Node* activation = gated_activation(p, node);
  if (activation != nullptr && matmuls.can_gate(weights[0], weights[1])) {
    p.take_next();
    return matmuls.gated(weights[0], weights[1],
                         activation->attributes<tenon_activation_attributes>(),
                         p.result(activation->outputs[0]));
  }
  for (size_t i = 0; i < weights.size(); ++i) weights[i].target.y = p.floats(node.outputs[i]);
  matmuls.of_input(weights);
}

std::vector<uint64_t> tabulate_adapters(const Node& node) {
  std::vector<uint64_t> table;
  for (size_t i = 0; i < node.weights.size(); i += 2) {
    const NodeWeight& down = node.weights[i];
    table.insert(table.end(), {down.floats, node.weights[i + 1].floats, down.rows});
  }
  return table;
}

void plan_lora(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  uint32_t max_rank = 0;
  for (size_t i = 0; i < node.weights.size(); i += 2)
    max_rank = std::max(max_rank, node.weights[i].rows);
  const Adapters adapters{{node.table.address()}, narrowed(node.weights.size() / 2)};
  const Rows hidden = p.temporary_rows(p.max_rows(y), max_rank);
  p.launch({p.rows(y), blocks_for(product_of(max_rank, warp_lanes))},
           LoraDown{p.step(y), adapters, p.floats(node.inputs[0]), hidden});
  p.launch({p.rows(y), blocks_for(y.columns)},
           LoraUp{p.step(y), adapters, hidden, p.floats(node.inputs[1]), p.floats(y)});
}

/// Each head's matrix, then its index as an integer, and then as a float.
std::vector<uint64_t> tabulate_heads(const Node& node) {
  const uint32_t heads = narrowed(node.weights.size() / 2);
  std::vector<uint64_t> table;
  std::vector<uint32_t> indexes(2 * size_t{heads});
  for (uint32_t head = 0; head < heads; ++head) {
    append_matrix(table, node.matrix(2 * size_t{head}));
    indexes[head] = head;
    indexes[heads + head] = std::bit_cast<uint32_t>(static_cast<float>(head));
  }
  for (size_t i = 0; i < indexes.size(); i += 2)
    table.push_back(indexes[i] | uint64_t{indexes[i + 1]} << 32);
  return table;
}

/// It runs as the down projection of a mixture in which each row chooses every expert.
void plan_linear_by_head(Planner& p, const Node& node) {
  const tenon_operand& x = node.inputs[0];
  const uint32_t heads = narrowed(node.weights.size() / 2);
  const NodeWeight& first = node.weights[0];
  const Address indexes = node.table.address() + heads * sizeof(DeviceMatrix);
  const Rows every_head{{indexes + heads * sizeof(uint32_t)}, 0, heads};
  MatmulPlanner matmuls(p, x, {p.step(x), every_head, {indexes}, heads}, heads);

  const Rows y{p.floats(node.outputs[0]).first, first.rows, first.rows};
  MatmulWeight all({{.table = {node.table.address()}}, y}, first);
  for (size_t slot = 0; slot < node.weights.size(); slot += 2) all.include(node.weights[slot]);

  Rows packed = p.floats(x);
  if (packed.stride != x.columns) {
    packed = p.temporary_rows(p.max_rows(x), x.columns);
    p.launch({p.rows(x), blocks_for(x.columns)},
             CopyRuns{p.step(x), x.columns, x.columns, p.floats(x), packed});
  }
  matmuls.of_activation({no_activation}, {packed.first, first.columns, first.columns}, {}, all);
}

}  // namespace tenon::gpu
