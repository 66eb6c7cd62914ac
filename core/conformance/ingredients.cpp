#include "core/conformance/ingredients.hpp"

#include <algorithm>

namespace tenon::conformance {
namespace {

using Margins = Scenario::Margins;

/// Normal numbers, but for a row of zeros and a row that begins with them.
Matrix activations(uint32_t rows, uint32_t columns, Random& random) {
  Matrix matrix = normal_matrix(rows, columns, random);
  std::ranges::fill(matrix[2], 0.0F);
  std::ranges::fill(matrix[3].first(columns / 2), 0.0F);
  return matrix;
}

}  // namespace

Scenario three_sequences() { return Scenario({{37, 3}, {11, 0}, {1, 1}}); }

Operand input(Scenario& s, Shape shape, uint32_t columns, Random& random) {
  Matrix matrix = activations(s.rows(), columns, random);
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

}  // namespace tenon::conformance
