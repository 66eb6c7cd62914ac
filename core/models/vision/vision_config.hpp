#pragma once

#include <cstdint>
#include <vector>

#include "core/models/model_config.hpp"
#include "core/vision/patches.hpp"
#include "core/vision/resize.hpp"

namespace tenon {

/// A vision encoder is a Checkpoint of its own. Its ModelConfig has the sizes of its transformer,
/// and this as its family's settings.
struct VisionConfig {
  uint32_t patch = 0;         ///< The side of a patch, in pixels.
  uint32_t merge = 1;         ///< The side of the square of patches that makes one image token.
  uint32_t patch_frames = 1;  ///< The frames of a video that a patch spans.
  uint32_t image_size = 0;    ///< The side, in pixels, that its position embedding is made for.
  uint32_t output = 0;        ///< The decoder's hidden size.
  float output_epsilon = 0;   ///< Of the decoder's norms.
  std::vector<uint32_t> deepstack;  ///< The layers whose results the decoder gets too.

  // Preprocessing. Each family uses only some of the limits.
  Normalization normalization;
  uint32_t filter = 0;  ///< A Filter.
  bool splits = false;  ///< A large image is cut into tiles.
  uint32_t longest_edge = 0;
  uint32_t min_pixels = 0;
  uint32_t max_pixels = 0;
  uint32_t video_min_pixels = 0;
  uint32_t video_max_pixels = 0;
  uint32_t min_frames = 0;
  uint32_t max_frames = 0;
  float fps = 0;

  uint32_t max_tokens = UINT32_MAX;  ///< The user's limit, for one image or frame.

  /// The side of an image token, in pixels.
  uint32_t token_side() const { return patch * merge; }
  uint32_t patch_columns() const { return Image::channels * patch * patch; }

  /// Pixels that fill no whole token are left out.
  Extent tokens_of(Extent tile) const { return tile / token_side(); }
  PatchGrid patches_of(Extent tile) const {
    return {{tokens_of(tile).height * merge, tokens_of(tile).width * merge}, merge};
  }
};

inline const VisionConfig& vision_of(const ModelConfig& encoder) {
  return encoder.own<VisionConfig>();
}

}  // namespace tenon
