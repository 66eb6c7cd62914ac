#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/support/sha256.hpp"
#include "core/vision/image.hpp"

namespace tenon {

/// What a vision encoder is given at once: the tiles of an image, or the frames of a video that
/// share their patches.
struct Picture {
  Sha256 hash{};  ///< Of its content and its preprocessing.
  Extent tile;
  uint32_t tiles = 1;
  uint32_t rows = 0;  ///< That the decoder gets for all its tiles: its image tokens.

  /// Its pixels, tile by tile and then frame by frame. Any thread may call it.
  std::function<std::vector<Image>()> render;
};

/// Some consecutive rows of a picture, and where a prompt has them.
struct PromptImage {
  std::shared_ptr<const Picture> picture;
  uint32_t first_row = 0;  ///< Among the picture's.
  uint32_t position = 0;
  uint32_t count = 0;
  uint32_t width = 1;  ///< Of the grid that they form.
};

}  // namespace tenon
