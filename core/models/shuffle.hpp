#pragma once

#include <cstdint>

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

}  // namespace tenon
