#include "core/graph/graph.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/support/error.hpp"

namespace tenon {
namespace {

constexpr std::string_view without_revision(std::string_view op) {
  return op.substr(0, op.find('/'));
}

void expect(bool holds, const Node& node, std::string_view rule) {
  if (!holds) fail(ErrorKind::invalid_argument, "node {} ({}): {}", node.name, node.op, rule);
}

}  // namespace

std::string_view Node::op_name() const { return without_revision(op); }

uint32_t Node::weight_use(size_t slot) const {
  if (op == std::string_view(TENON_OP_EMBED)) return TENON_USE_LOOKUP;
  if (op == std::string_view(TENON_OP_LINEAR) && slot % 2 == 0) return TENON_USE_PRODUCT;
  return TENON_USE_VECTOR;
}

std::span<const std::string_view> op_names() {
  static constexpr std::array names{
      without_revision(TENON_OP_EMBED),      without_revision(TENON_OP_SELECT_ROWS),
      without_revision(TENON_OP_NORM),       without_revision(TENON_OP_LINEAR),
      without_revision(TENON_OP_ACTIVATION), without_revision(TENON_OP_ADD),
      without_revision(TENON_OP_ROPE),       without_revision(TENON_OP_KV_WRITE),
      without_revision(TENON_OP_ATTENTION),
  };
  return names;
}

Operand Graph::add_input(uint32_t columns, RowSet rows) {
  const Operand input = add_value(rows, columns);
  values_.back().is_input = true;
  return input;
}

WeightId Graph::add_weight(Tensor tensor) {
  if (tensor.rows == 0 || tensor.columns == 0 ||
      tensor.columns % tensor.encoding->block_weights != 0) {
    fail(ErrorKind::invalid_file, "tensor {}: {} rows of {} are not whole blocks of {}",
         tensor.name, tensor.rows, tensor.columns, tensor.encoding->name);
  }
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

Operand Graph::embed(std::string_view name, WeightId table,
                     const tenon_embed_attributes& attributes) {
  Node node = start(TENON_OP_EMBED, name, {});
  node.attributes = attributes;
  node.weights = {table};
  return finish(std::move(node), RowSet::all, weights_.at(table).columns);
}

Operand Graph::select_rows(std::string_view name, Operand x) {
  Node node = start(TENON_OP_SELECT_ROWS, name, {x});
  expect(rows_of(x) == RowSet::all, node, "the rows are selected already");
  return finish(std::move(node), RowSet::outputs, x.columns);
}

Operand Graph::norm(std::string_view name, Operand x, Affine gain,
                    const tenon_norm_attributes& attributes) {
  Node node = start(TENON_OP_NORM, name, {x});
  const uint32_t width = attributes.width;
  expect(width > 0 && x.columns % width == 0, node, "the width must divide the row");
  expect(is_vector(gain.weight, width) && is_vector(gain.bias, width), node,
         "the gain and the bias must be f32 vectors of the norm's width");
  node.attributes = attributes;
  node.weights = {gain.weight, gain.bias};
  return finish(std::move(node), rows_of(x), x.columns);
}

std::vector<Operand> Graph::linear(std::string_view name, Operand x,
                                   std::span<const Affine> products) {
  Node node = start(TENON_OP_LINEAR, name, {x});
  expect(!products.empty(), node, "it needs a matrix");
  for (const Affine& product : products) {
    const Tensor& matrix = weights_.at(product.weight);
    expect(matrix.columns == x.columns, node, "a matrix must be as wide as the input");
    expect(is_vector(product.bias, matrix.rows), node, "a bias must have one f32 for each output");
    node.weights.insert(node.weights.end(), {product.weight, product.bias});
    node.outputs.push_back(add_value(rows_of(x), matrix.rows));
  }
  return nodes_.emplace_back(std::move(node)).outputs;
}

Operand Graph::linear(std::string_view name, Operand x, Affine product) {
  return linear(name, x, std::span(&product, 1)).front();
}

Operand Graph::activation(std::string_view name, Operand x, std::optional<Operand> factor,
                          const tenon_activation_attributes& attributes) {
  Node node = start(TENON_OP_ACTIVATION, name, factor ? std::vector{x, *factor} : std::vector{x});
  node.attributes = attributes;
  return finish(std::move(node), rows_of(x), x.columns);
}

Operand Graph::add(std::string_view name, Operand a, Operand b) {
  return finish(start(TENON_OP_ADD, name, {a, b}), rows_of(a), a.columns);
}

Operand Graph::rope(std::string_view name, Operand x, WeightId frequencies,
                    const tenon_rope_attributes& attributes) {
  Node node = start(TENON_OP_ROPE, name, {x});
  const uint32_t pairs = weights_.at(frequencies).columns;
  expect(rows_of(x) == RowSet::all, node, "it needs every row");
  expect(is_vector(frequencies, pairs) && pairs <= attributes.head_dim / 2, node,
         "the frequencies must be an f32 vector of at most half a head");
  expect(x.columns % attributes.head_dim == 0, node, "the row must hold whole heads");
  node.attributes = attributes;
  node.weights = {frequencies};
  return finish(std::move(node), RowSet::all, x.columns);
}

void Graph::kv_write(std::string_view name, Operand keys, Operand values, PoolId pool) {
  Node node = start(TENON_OP_KV_WRITE, name, {keys, values});
  const PoolShape& shape = pools_.at(pool);
  expect(rows_of(keys) == RowSet::all, node, "it needs every row");
  expect(keys.columns == uint64_t{shape.heads} * shape.head_dim, node, "keys must fit the pool");
  node.pool = pool;
  nodes_.push_back(std::move(node));
}

Operand Graph::attention(std::string_view name, Operand queries, PoolId pool,
                         const tenon_attention_attributes& attributes,
                         std::optional<WeightId> sinks) {
  Node node = start(TENON_OP_ATTENTION, name, {queries});
  const PoolShape& shape = pools_.at(pool);
  expect(rows_of(queries) == RowSet::all, node, "it needs every row");
  expect(shape.heads > 0 && attributes.heads % shape.heads == 0, node,
         "the query heads must be a multiple of the key heads");
  expect(queries.columns == uint64_t{attributes.heads} * shape.head_dim, node,
         "queries must be as wide as their heads");
  expect(is_vector(sinks, attributes.heads), node, "the sinks must have one f32 for each head");
  node.attributes = attributes;
  node.weights = {sinks};
  node.pool = pool;
  return finish(std::move(node), RowSet::all, queries.columns);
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
    const Operand& first = node.inputs.front();
    expect(input.columns == first.columns && rows_of(input) == rows_of(first), node,
           "its inputs differ in shape");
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

bool Graph::is_vector(std::optional<WeightId> weight, uint32_t columns) const {
  if (!weight) return true;
  const Tensor& tensor = weights_.at(*weight);
  return tensor.encoding == &f32_encoding() && tensor.rows == 1 && tensor.columns == columns;
}

}  // namespace tenon
