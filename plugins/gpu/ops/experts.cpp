// Plans the mixture-of-experts (MoE) ops.

#include <algorithm>
#include <cstring>

#include "ops/matmul.hpp"
#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {
namespace {

enum Projection : size_t { gate, up, down, projections };

/// The router's top-k takes time in the square of the number of experts.
constexpr uint32_t max_routed = 8192;

/// A node's table on the device: each projection's matrices for the experts that it holds, and then
/// the local id of every expert.
class ExpertTable {
 public:
  explicit ExpertTable(const Node& node) : node_(node) {
    for (uint32_t id = 0; id < ids(); ++id) {
      if (weight(id, gate).rows != 0) held_.push_back(id);
    }
  }

  uint32_t ids() const { return narrowed(node_.weights.size() / TENON_WEIGHTS_PER_EXPERT); }
  uint32_t held() const { return narrowed(held_.size()); }
  uint32_t width() const { return weight(held_.front(), gate).rows; }
  Pointer<uint32_t> local_ids() const { return {table_of(projections)}; }

  MatmulWeight matmul_weight(Projection projection, Rows y = {}) const {
    MatmulWeight all({{.table = {table_of(projection)}}, y}, weight(held_.front(), projection));
    for (const uint32_t id : held_) all.include(weight(id, projection));
    return all;
  }

  /// The weights that multiply the input: the gate, and in a gated MLP the up matrix.
  std::vector<MatmulWeight> inward() const {
    if (weight(held_.front(), up).rows == 0) return {matmul_weight(gate)};
    return {matmul_weight(gate), matmul_weight(up)};
  }

  std::vector<uint64_t> tabulate() const {
    std::vector<uint64_t> table;
    for (const Projection projection : {gate, up, down}) {
      for (const uint32_t id : held_) append_matrix(table, node_.matrix(slot(id, projection)));
    }
    std::vector<uint32_t> local_ids(ids() + ids() % 2, foreign_expert);
    for (uint32_t local_id = 0; local_id < held(); ++local_id)
      local_ids[held_[local_id]] = local_id;
    for (size_t i = 0; i < local_ids.size(); i += 2) {
      table.push_back(local_ids[i] | uint64_t{local_ids[i + 1]} << 32);
    }
    return table;
  }

 private:
  static size_t slot(size_t id, Projection projection) {
    return id * TENON_WEIGHTS_PER_EXPERT + 2 * projection;
  }
  const NodeWeight& weight(size_t id, Projection projection) const {
    return node_.weights[slot(id, projection)];
  }
  Address table_of(Projection projection) const {
    return node_.table.address() + projection * held_.size() * sizeof(DeviceMatrix);
  }

  const Node& node_;
  std::vector<uint32_t> held_;
};

}  // namespace

void plan_route(Planner& p, const Node& node) {
  const tenon_operand& logits = node.inputs[0];
  if (logits.columns > max_routed) {
    plugin::refuse("no kernel for over " + std::to_string(max_routed) + " experts");
  }
  p.launch({p.rows(logits)},
           Route{p.step(logits), node.attributes<tenon_moe_route_attributes>(), node.vector(0),
                 p.floats(logits), p.floats(node.outputs[0]), p.floats(node.outputs[1])});
}

void plan_sigmoid_route(Planner& p, const Node& node) {
  const tenon_operand& logits = node.inputs[0];
  if (node.attributes<tenon_moe_route_2_attributes>().scoring != TENON_SCORE_SIGMOID ||
      node.inputs.size() > 1) {
    plugin::refuse("no kernel for groups of softmax scores, for other scores, or for given ids");
  }
  if (logits.columns > max_sigmoid_routed) {
    plugin::refuse("no kernel for over " + std::to_string(max_sigmoid_routed) + " experts");
  }
  p.launch({p.rows(logits)},
           SigmoidRoute{p.step(logits), node.attributes<tenon_moe_route_2_attributes>(),
                        node.vector(0), node.vector(1), p.floats(logits), p.floats(node.outputs[0]),
                        p.floats(node.outputs[1])});
}

Forms input_forms_of_experts(const Node& node) {
  const ExpertTable experts(node);
  Forms forms;
  for (const MatmulWeight& weight : experts.inward()) forms.add(weight.input_form());
  return forms;
}

std::vector<uint64_t> tabulate_experts(const Node& node) { return ExpertTable(node).tabulate(); }

void plan_experts(Planner& p, const Node& node) {
  if (node.outputs.size() > 1) plugin::refuse("no kernel that shows the experts' hidden rows");
  const ExpertTable experts(node);
  const tenon_operand& x = node.inputs[0];
  const Items items{p.step(x), p.floats(node.inputs[1]), experts.local_ids(), experts.ids()};
  MatmulPlanner matmuls(p, x, items, experts.held());

  const auto op = node.attributes<tenon_moe_experts_attributes>().activation;
  const Rows results{p.floats(node.outputs[0]).first, x.columns, x.columns};
  std::vector<MatmulWeight> inward = experts.inward();
  const bool is_gated = inward.size() == 2;
  const MatmulWeight outward = experts.matmul_weight(down, results);
  if (is_gated && matmuls.can_gate(inward[0], inward[1]) && !outward.has_order) {
    const Result hidden = p.temporary_result(matmuls.max_items(), experts.width(), outward.form);
    matmuls.gated(inward[0], inward[1], op, hidden);
    matmuls.of_items(hidden, experts.width(), outward);
  } else {
    for (MatmulWeight& each : inward)
      each.target.y = p.temporary_rows(matmuls.max_items(), experts.width());
    matmuls.of_input(inward);
    matmuls.of_activation(op, inward[0].target.y, is_gated ? inward[1].target.y : Rows{}, outward);
  }
  if (experts.held() < experts.ids())
    p.launch({matmuls.item_count()}, ClearForeign{items, results});
}

void plan_combine(Planner& p, const Node& node) {
  const tenon_operand& y = node.outputs[0];
  p.launch({p.rows(y), blocks_for(y.columns)},
           Combine{p.step(y), p.floats(node.inputs[0]), p.floats(node.inputs[1]), p.floats(y)});
}

}  // namespace tenon::gpu
