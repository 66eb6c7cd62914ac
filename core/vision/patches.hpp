// From pixels to an encoder's rows.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/vision/image.hpp"

namespace tenon {

/// A level of 0 to 1 becomes (level - mean) / deviation, by channel.
struct Normalization {
  std::array<float, Image::channels> mean{0, 0, 0};
  std::array<float, Image::channels> deviation{1, 1, 1};
};

/// A tile's patches, in the order of an encoder's rows: in squares of `merge` x `merge`, so that
/// the patches which become one image token are adjacent.
struct PatchGrid {
  Extent size;  ///< A multiple of `merge`.
  uint32_t merge = 1;

  uint32_t count() const { return static_cast<uint32_t>(size.area()); }

  /// Calls `visit(y, x)` for each patch.
  void for_each(const auto& visit) const {
    for (uint32_t top = 0; top < size.height; top += merge) {
      for (uint32_t left = 0; left < size.width; left += merge) {
        for (uint32_t i = 0; i < merge * merge; ++i) visit(top + i / merge, left + i % merge);
      }
    }
  }

  bool operator==(const PatchGrid&) const = default;
};

/// A row for each patch of `side` pixels, with its columns by channel, then y, then x.
std::vector<float> to_patches(const Image& tile, const PatchGrid& grid, uint32_t side,
                              const Normalization& normalization);

/// How the patches of a square become one row.
enum class Merging {
  by_patch,   ///< Concatenated, which is also called a pixel shuffle.
  by_column,  ///< Interleaved, as a convolution unfolds them.
  averaged,
};

/// Merges each `count` packed rows of `columns`.
std::vector<float> merge_rows(std::span<const float> rows, size_t columns, size_t count,
                              Merging merging);

}  // namespace tenon
