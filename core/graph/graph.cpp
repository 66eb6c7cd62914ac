#include "core/graph/graph.hpp"

#include <algorithm>
#include <utility>

#include "core/support/error.hpp"

namespace tenon {

Operand Graph::add_input(uint32_t columns, RowSet rows) {
  const Operand input = add_value(rows, columns);
  values_.back().is_input = true;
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
  expect(std::ranges::equal(inputs, node.inputs, same_shape) &&
             pool.has_value() == node.pool.has_value(),
         node, "its copy must have the same shapes");
  node.inputs = std::move(inputs);
  node.pool = pool;
  for (std::optional<WeightId>& weight : node.weights) {
    if (weight && &source != this) weight = add_weight(source.weights_.at(*weight));
  }
  for (Operand& output : node.outputs) output = add_value(source.rows_of(output), output.columns);
  return nodes_.emplace_back(std::move(node));
}

void Graph::expect(bool holds, const Node& node, std::string_view rule) {
  if (!holds) fail(ErrorKind::invalid_argument, "node {} ({}): {}", node.name, node.op, rule);
}

void Graph::expect_equal_widths(const Node& node) {
  expect(node.inputs.front().columns == node.inputs.back().columns, node,
         "its inputs differ in width");
}

Node Graph::start(const char* op, std::string_view name, std::vector<Operand> inputs) const {
  Node node{.op = op,
            .name = layer_ ? fmt::format("layers.{}.{}", *layer_, name) : std::string(name),
            .layer = layer_,
            .inputs = std::move(inputs)};
  for (const Operand& input : node.inputs) {
    const uint64_t end = uint64_t{input.first_column} + input.columns;
    expect(input.columns > 0 && end <= values_.at(input.value).columns, node,
           "an input reaches outside its value");
    expect(rows_of(input) == rows_of(node.inputs.front()), node, "its inputs differ in their rows");
  }
  return node;
}

Operand Graph::finish(Node node, RowSet rows, uint32_t columns) {
  node.outputs = {add_value(rows, columns)};
  return nodes_.emplace_back(std::move(node)).outputs.front();
}

Operand Graph::add_value(RowSet rows, uint32_t columns) {
  values_.push_back({rows, columns});
  return {static_cast<ValueId>(values_.size() - 1), 0, columns};
}

bool Graph::is_vector(std::optional<WeightId> weight, uint64_t columns) const {
  if (!weight) return true;
  const Tensor& tensor = weights_.at(*weight);
  return tensor.encoding == &f32_encoding() && tensor.rows == 1 && tensor.columns == columns;
}

}  // namespace tenon
