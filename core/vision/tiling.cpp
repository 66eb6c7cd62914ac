#include "core/vision/tiling.hpp"

#include <algorithm>
#include <utility>

namespace tenon {

std::vector<Image> cut_tiles(Image image, const Tiling& tiling, Filter filter) {
  for (const Extent size : tiling.sizes) image = resize(std::move(image), size, filter);
  const Extent size = tiling.tile();
  std::vector<Image> tiles;
  for (size_t index = 0; index + 1 < tiling.count(); ++index) {
    Image& tile = tiles.emplace_back(size);
    const size_t top = index / tiling.grid.width * size.height;
    const size_t left = index % tiling.grid.width * tile.row_bytes();
    for (size_t y = 0; y < size.height; ++y) {
      std::copy_n(image.row(top + y) + left, tile.row_bytes(), tile.row(y));
    }
  }
  tiles.push_back(resize(std::move(image), size, filter));
  return tiles;
}

}  // namespace tenon
