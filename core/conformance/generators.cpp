#include "core/conformance/generators.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace tenon::conformance {
namespace {

using Margins = Scenario::Margins;

/// Normal numbers, but for a row of zeros and a row that begins with them.
FloatMatrix activations(uint32_t rows, uint32_t columns, Random& random) {
  FloatMatrix matrix = normal_matrix(rows, columns, random);
  std::ranges::fill(matrix[2], 0.0F);
  std::ranges::fill(matrix[3].first(columns / 2), 0.0F);
  return matrix;
}

}  // namespace

Scenario three_sequences() { return Scenario({{37, 3}, {11, 0}, {1, 1}}); }

Scenario three_histories(uint32_t longest) {
  return Scenario({{longest, 29}, {page_tokens + 9, 0}, {1, 1}}, page_tokens);
}

Operand input(Scenario& s, Shape shape, uint32_t columns, Random& random) {
  FloatMatrix matrix = activations(s.rows(), columns, random);
  if (shape == Shape::extreme) {
    static constexpr std::array sizes{1.0F, 0x1p40F, 0x1p-40F, 100.0F, 0x1p-140F, 1e-3F, 12.0F};
    for (uint32_t row = 0; row < matrix.rows; ++row) {
      for (float& x : matrix[row]) x *= sizes[row % sizes.size()];
    }
    s.exceeds_f16 = true;
  }
  const auto before = static_cast<uint32_t>(1 + 2 * s.inputs.size());
  return s.input(matrix, shape == Shape::ragged ? Margins{before, 6} : Margins{},
                 shape == Shape::outputs ? RowSet::outputs : RowSet::all);
}

WeightId matrix(Scenario& s, const Encoding& encoding, uint32_t rows, uint32_t columns, Fill fill,
                Random& random) {
  return s.graph.add_weight(make_weight(encoding, rows, columns, fill, random).tensor);
}

WeightId vector(Scenario& s, uint32_t columns, float mean, Random& random) {
  return s.graph.add_weight(make_vector(columns, mean, random).tensor);
}

FloatMatrix draw_choices(uint32_t rows, uint32_t ranks, uint32_t experts, Random& random) {
  std::vector<uint32_t> order(experts);
  std::iota(order.begin(), order.end(), 0);
  return tabulate(rows, ranks, [&](uint32_t, uint32_t rank) {
    std::swap(order[rank],
              order[random.between(static_cast<int>(rank), static_cast<int>(experts) - 1)]);
    return order[rank];
  });
}

Expert expert(Scenario& s, const Encoding& gate_and_up, const Encoding& down, uint32_t columns,
              uint32_t width, Random& random) {
  return {{matrix(s, gate_and_up, width, columns, Fill::product, random)},
          Affine{matrix(s, gate_and_up, width, columns, Fill::product, random)},
          {matrix(s, down, columns, width, Fill::product, random)}};
}

LowRank low_rank(Scenario& s, uint32_t inputs, uint32_t rank, uint32_t outputs, Random& random) {
  return {matrix(s, f32_encoding(), rank, inputs, Fill::product, random),
          matrix(s, f32_encoding(), outputs, rank, Fill::product, random)};
}

WeightId decay_rates(Scenario& s, uint32_t heads) {
  const FloatMatrix rates = tabulate(
      1, heads, [&](uint32_t, uint32_t head) { return -0.01 * std::pow(400, 1.0 * head / heads); });
  return s.graph.add_weight(tensor_from_floats("rates", rates[0]));
}

}  // namespace tenon::conformance
