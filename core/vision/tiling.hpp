#pragma once

#include <cstdint>
#include <vector>

#include "core/vision/resize.hpp"

namespace tenon {

/// How an image becomes the tiles that an encoder takes. Most families make one.
struct Tiling {
  std::vector<Extent> sizes;  ///< It is resized to each in turn.
  Extent grid{1, 1};          ///< Then it is cut. Several tiles are followed by an overview.

  bool is_split() const { return grid.area() > 1; }
  uint32_t count() const { return static_cast<uint32_t>(grid.area()) + (is_split() ? 1 : 0); }
  Extent tile() const {
    return {sizes.back().height / grid.height, sizes.back().width / grid.width};
  }
};

/// Line by line.
std::vector<Image> cut_tiles(Image image, const Tiling& tiling, Filter filter);

}  // namespace tenon
