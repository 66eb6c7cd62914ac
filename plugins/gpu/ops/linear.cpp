// Plans the linear and LoRA ops.

#include <algorithm>

#include "ops/matmul.hpp"
#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {

InputForms input_forms_of_linear(const Node& node) {
  InputForms forms{.floats = false};
  for (size_t i = 0; i < node.weights.size(); i += 2) {
    const NodeWeight& matrix = node.weights[i];
    (matrix.is_integer() && !matrix.has_order ? forms.quantized : forms.floats) = true;
  }
  return forms;
}

void plan_linear(Planner& p, const Node& node) {
  std::vector<MatmulWeight> weights;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const NodeWeight& weight = node.weights[2 * i];
    weights.push_back(
        {{{node.matrix(2 * i)}, p.floats(node.outputs[i]), weight.format}, weight.has_order});
  }
  MatmulPlanner(p, node.inputs[0], p.items(node.inputs[0])).of_input(weights);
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

}  // namespace tenon::gpu
