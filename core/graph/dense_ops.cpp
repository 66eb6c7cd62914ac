// The nodes that need neither experts nor state.

#include <cmath>
#include <utility>

#include "core/graph/graph.hpp"

namespace tenon {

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
    node.outputs.push_back(add_value(rows_of(x), attach_product(node, product, x.columns)));
  }
  return nodes_.emplace_back(std::move(node)).outputs;
}

Operand Graph::linear(std::string_view name, Operand x, Affine product) {
  return linear(name, x, std::span(&product, 1)).front();
}

/// Returns the columns of the result.
uint32_t Graph::attach_product(Node& node, Affine product, uint32_t columns) const {
  const Tensor& matrix = weights_.at(product.weight);
  expect(matrix.columns == columns, node, "a matrix must be as wide as the input");
  expect(is_vector(product.bias, matrix.rows), node, "a bias must have one f32 for each output");
  node.weights.insert(node.weights.end(), {product.weight, product.bias});
  return matrix.rows;
}

Operand Graph::lora(std::string_view name, Operand x, Operand base,
                    std::span<const std::optional<LowRank>> adapters) {
  Node node = start(TENON_OP_LORA, name, {x, base});
  for (const std::optional<LowRank>& adapter : adapters) {
    if (!adapter) {
      node.weights.resize(node.weights.size() + 2);
      continue;
    }
    const Tensor& down = weights_.at(adapter->down);
    const Tensor& up = weights_.at(adapter->up);
    expect(down.encoding == &f32_encoding() && up.encoding == &f32_encoding(), node,
           "an adapter's matrices must be f32");
    expect(down.columns == x.columns && up.columns == down.rows && up.rows == base.columns, node,
           "an adapter's matrices must lead from the input, through one rank, to the base");
    node.weights.insert(node.weights.end(), {adapter->down, adapter->up});
  }
  return finish(std::move(node), rows_of(x), base.columns);
}

Operand Graph::activation(std::string_view name, Operand x, std::optional<Operand> factor,
                          const tenon_activation_attributes& attributes) {
  Node node = start(TENON_OP_ACTIVATION, name, factor ? std::vector{x, *factor} : std::vector{x});
  expect_equal_widths(node);
  expect_activation(node, attributes, factor.has_value());
  node.attributes = attributes;
  return finish(std::move(node), rows_of(x), x.columns);
}

void Graph::expect_activation(const Node& node, const tenon_activation_attributes& attributes,
                              bool gated) {
  const auto [function, limit, slope] = attributes;
  const bool is_swiglu = function == TENON_ACTIVATION_CLAMPED_SWIGLU;
  if (is_swiglu || function == TENON_ACTIVATION_SOFT_CAP || function == TENON_ACTIVATION_CLAMP) {
    expect(limit > 0 && std::isfinite(limit), node, "the limit must be positive and finite");
  }
  expect(!is_swiglu || (gated && std::isfinite(slope)), node,
         "a clamped SwiGLU needs a factor and a finite slope");
}

Operand Graph::add(std::string_view name, Operand a, Operand b) {
  Node node = start(TENON_OP_ADD, name, {a, b});
  expect_equal_widths(node);
  return finish(std::move(node), rows_of(a), a.columns);
}

Operand Graph::mul(std::string_view name, Operand x, Operand factor) {
  Node node = start(TENON_OP_MUL, name, {x, factor});
  if (factor.columns != 1) expect_equal_widths(node);
  return finish(std::move(node), rows_of(x), x.columns);
}

Operand Graph::mul_by_vector(std::string_view name, Operand x, WeightId factor) {
  Node node = start(TENON_OP_MUL, name, {x});
  expect(is_vector(factor, x.columns) || is_vector(factor, 1), node,
         "the factor must have one f32, or one for each column");
  node.weights = {factor};
  return finish(std::move(node), rows_of(x), x.columns);
}

Operand Graph::rope(std::string_view name, Operand x, WeightId frequencies,
                    const tenon_rope_attributes& attributes) {
  Node node = start(TENON_OP_ROPE, name, {x});
  const uint32_t pairs = weights_.at(frequencies).columns;
  expect(is_vector(frequencies, pairs) && pairs <= attributes.head_dim / 2, node,
         "the frequencies must be an f32 vector of at most half a head");
  expect(x.columns % attributes.head_dim == 0, node, "the row must hold whole heads");
  node.attributes = attributes;
  node.weights = {frequencies};
  return finish(std::move(node), rows_of(x), x.columns);
}

}  // namespace tenon
