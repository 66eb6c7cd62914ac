#include "core/graph/graph.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/graph/shape_rules.hpp"
#include "core/support/error.hpp"

namespace tenon {

Operand Graph::add_input(uint32_t columns, RowSet rows) {
  const Operand input = add_value(rows, columns);
  values_.back().is_input = true;
  return input;
}

Operand Graph::add_sparse_input(uint32_t columns) {
  const Operand input = add_input(columns);
  values_.back().is_sparse = true;
  return input;
}

Operand Graph::add_lookup(uint32_t columns, std::function<Lookup::Fill()> load) {
  const Operand input = add_input(columns);
  lookups_.push_back({input.value, std::move(load)});
  return input;
}

WeightId Graph::add_weight(Tensor tensor) {
  check_layout(tensor);
  weights_.push_back(std::move(tensor));
  return static_cast<WeightId>(weights_.size() - 1);
}

PoolId Graph::add_pool(PoolShape shape) {
  const auto group = std::ranges::find(page_groups_, shape.retention);
  shape.group = static_cast<uint32_t>(group - page_groups_.begin());
  if (shape.group == max_page_groups) {
    fail(ErrorKind::unsupported, "the layers have more than {} different windows", max_page_groups);
  }
  if (group == page_groups_.end()) page_groups_.push_back(shape.retention);
  pools_.push_back(shape);
  return static_cast<PoolId>(pools_.size() - 1);
}

WeightId Graph::add_constant(float value, uint32_t columns) {
  return add_weight(
      tensor_from_floats(fmt::format("constant {}", value), std::vector(columns, value)));
}

const Node& Graph::adopt(const Graph& source, Node node, std::vector<Operand> inputs,
                         std::optional<PoolId> pool) {
  const auto same_shape = [&](Operand ours, Operand theirs) {
    return ours.columns == theirs.columns && rows_of(ours) == source.rows_of(theirs);
  };
  expect_of(node,
            std::ranges::equal(inputs, node.inputs, same_shape) &&
                pool.has_value() == node.pool.has_value(),
            "its copy must have the same shapes");
  node.inputs = std::move(inputs);
  node.pool = pool;
  node.stage = stage_;
  for (std::optional<WeightId>& weight : node.weights) {
    if (weight && &source != this) weight = add_weight(source.weights_.at(*weight));
  }
  for (Operand& output : node.outputs) output = add_value(source.rows_of(output), output.columns);
  return nodes_.emplace_back(std::move(node));
}

Operand Graph::expose_hidden_rows(size_t node) {
  Node& experts = nodes_.at(node);
  const uint32_t intermediate_size = weights_[*experts.weights[experts.first_weight_slot()]].rows;
  const uint32_t top_k = experts.top_k_ids().columns;
  return experts.outputs.emplace_back(
      add_value(rows_of(experts.inputs[0]), top_k * intermediate_size));
}

void Graph::split_experts(size_t node, const ExpertPart& first, const ExpertPart& second) {
  const Node whole = nodes_.at(node);
  expect_of(whole, whole.outputs.size() == 1, "one that shows its hidden rows cannot be split");
  const std::string prefix = whole.name.substr(0, whole.name.rfind('.') + 1);
  const auto node_for = [&](const ExpertPart& part) {
    Node own = whole;
    own.name = prefix + std::string(part.name);
    own.outputs = {add_value(rows_of(whole.outputs[0]), whole.outputs[0].columns)};
    expect_of(own, !part.ids.empty(), "it needs an expert");
    std::ranges::fill(own.weights, std::nullopt);
    for (const size_t id : part.ids) {
      for (size_t slot = id * TENON_WEIGHTS_PER_EXPERT; slot < (id + 1) * TENON_WEIGHTS_PER_EXPERT;
           ++slot) {
        own.weights[slot] = whole.weights.at(slot);
      }
    }
    return own;
  };
  const std::array parts{node_for(first), node_for(second)};
  nodes_[node] = {.op = &op_of(TENON_OP_ADD),
                  .name = prefix + "joined_experts",
                  .stage = whole.stage,
                  .layer = whole.layer,
                  .inputs = {parts[0].outputs[0], parts[1].outputs[0]},
                  .outputs = whole.outputs};
  nodes_.insert(nodes_.begin() + node, parts.begin(), parts.end());
}

Node Graph::make_node(std::string_view op, std::string_view name, std::vector<Operand> inputs,
                      std::vector<std::optional<WeightId>> weights, Node::Attributes attributes,
                      std::optional<PoolId> pool) const {
  return {.op = &op_of(op),
          .name = layer_ ? fmt::format("layers.{}.{}", *layer_, name) : std::string(name),
          .stage = stage_,
          .layer = layer_,
          .attributes = attributes,
          .inputs = std::move(inputs),
          .weights = std::move(weights),
          .pool = pool};
}

const std::vector<Operand>& Graph::append(Node node) {
  const auto [outputs, state] = infer_shapes(*this, node);
  if (state) node.pool = add_pool(*state);
  for (const ValueInfo& output : outputs) {
    node.outputs.push_back(add_value(output.rows, output.columns));
  }
  return nodes_.emplace_back(std::move(node)).outputs;
}

Operand Graph::add_value(RowSet rows, uint32_t columns) {
  values_.push_back({rows, columns});
  return {static_cast<ValueId>(values_.size() - 1), 0, columns};
}

}  // namespace tenon
