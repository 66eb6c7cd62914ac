#pragma once

#include <cstdint>
#include <functional>

#include "core/graph/tensor.hpp"

namespace tenon {

/// A permutation of a matrix's rows or columns. From `first` on they form grids, each of `height` x
/// `width` runs, and each grid is transposed.
struct Shuffle {
  uint64_t first = 0;
  uint64_t height = 1;
  uint64_t width = 1;
  uint64_t run = 1;

  bool changes_nothing() const { return height == 1 || width == 1; }

  /// Whether `size` rows or columns are whole grids.
  bool fits(uint64_t size) const {
    return changes_nothing() || (size > first && (size - first) % (height * width * run) == 0);
  }

  /// Where the one that ends up at `index` comes from.
  uint64_t source_of(uint64_t index) const {
    if (changes_nothing() || index < first) return index;
    const uint64_t cell = (index - first) / run % (height * width);
    const uint64_t source_cell = cell % height * width + cell / height;
    return index - cell * run + source_cell * run;
  }
};

/// Of one matrix. A vector, or a bias, has only outputs.
struct Shuffles {
  Shuffle outputs;
  Shuffle inputs;
};

// These read nothing until their result is read. A shuffle must fit.

Tensor with_rows_shuffled(Tensor tensor, const Shuffle& shuffle);

/// The same for any choice of `count` rows, whose sources should lie near each other.
Tensor gather_rows(const Tensor& tensor, uint32_t count,
                   std::function<uint64_t(uint64_t row)> source_of);

/// A quantized tensor becomes f32.
Tensor with_columns_shuffled(Tensor tensor, const Shuffle& shuffle);

/// The same for any choice of `count` columns.
Tensor gather_columns(const Tensor& tensor, uint32_t count,
                      std::function<uint64_t(uint64_t column)> source_of);

/// Transposes each `height` rows of a stack of small matrices. A quantized tensor becomes f32.
Tensor transposed(const Tensor& tensor, uint32_t height);

/// For a vector, the outputs are its columns.
Tensor with_shuffles(Tensor tensor, const Shuffles& shuffles);

}  // namespace tenon
