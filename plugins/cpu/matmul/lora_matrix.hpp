#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include <tenon/plugin/objects.hpp>

#include "float_tile.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// A LoRA adapter's f32 matrix. One side is only as long as the rank, so a Matrix would be mostly
/// padding. Here rows are padded to one vector, and columns not at all.
class LoraMatrix final : public plugin::Weight {
 public:
  static constexpr uint32_t strip_rows = isa::float_tile_vectors * lanes;

  explicit LoraMatrix(const tenon_weight_desc& desc)
      : padded_rows(round_up(desc.rows, lanes)),
        columns(desc.columns),
        values_(size_t{padded_rows} * columns) {}

  static plugin::WeightSize measure(const tenon_weight_desc& desc) {
    return {sizeof(float) * round_up(desc.rows, lanes) * desc.columns};
  }

  void write(uint32_t first_row, uint32_t row_count, const std::byte* rows) override {
    for (uint32_t row = first_row; row < first_row + row_count; ++row) {
      const uint32_t first = row / strip_rows * strip_rows;
      float* to = &values_[size_t{first} * columns + (row - first)];
      for (size_t k = 0; k < columns; ++k, rows += sizeof(float)) {
        std::memcpy(to + k * rows_from(first), rows, sizeof(float));
      }
    }
  }

  /// Multiplies x[Rows, depth] by that many columns of the strip that begins at `first_row`. Calls
  /// `take(row of x, row of the matrix, sums)` for each vector of the result.
  template <int Rows, class Take>
  void multiply(const float* x, size_t x_stride, uint32_t first_row, size_t first_column,
                size_t depth, const Take& take) const {
    with_constant<isa::float_tile_vectors>(rows_from(first_row) / lanes, [&](auto vectors) {
      constexpr size_t stride = decltype(vectors)::value * lanes;
      const float* strip = &values_[size_t{first_row} * columns + first_column * stride];
      FloatTile<Rows, vectors> tile;
      tile.accumulate(x, x_stride, strip, stride, depth);
      tile.for_each(stride, [&](Floats sums, size_t at) {
        take(at / stride, first_row + at % stride, sums);
      });
    });
  }

  const uint32_t padded_rows;
  const uint32_t columns;

 private:
  uint32_t rows_from(uint32_t first) const { return std::min(strip_rows, padded_rows - first); }

  std::vector<float> values_;  ///< [strip][column][row]
};

}  // namespace tenon::cpu
