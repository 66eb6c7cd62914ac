#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tenon::conformance {

struct FloatMatrix {
  FloatMatrix() = default;
  FloatMatrix(uint32_t height, uint32_t width, float fill = 0)
      : rows(height), columns(width), values(size_t{height} * width, fill) {}

  std::span<float> operator[](size_t row) { return {&values[row * columns], columns}; }
  std::span<const float> operator[](size_t row) const { return {&values[row * columns], columns}; }

  /// The new shape must have as many elements.
  void reshape(uint32_t height, uint32_t width) {
    rows = height;
    columns = width;
  }

  uint32_t rows = 0;
  uint32_t columns = 0;
  std::vector<float> values;
};

/// The matrix whose elements are `element(row, column)`, called in row order.
template <class Element>
FloatMatrix tabulate(uint32_t rows, uint32_t columns, Element element) {
  FloatMatrix matrix(rows, columns);
  for (uint32_t row = 0; row < rows; ++row) {
    for (uint32_t i = 0; i < columns; ++i) matrix[row][i] = static_cast<float>(element(row, i));
  }
  return matrix;
}

}  // namespace tenon::conformance
