#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "core/support/sha256.hpp"
#include "core/vision/image.hpp"

namespace tenon {

/// An image or a video as a user gave it. It stays encoded, since a chat repeats its images in each
/// turn, and the caches usually have them. Any thread may use it.
class Media {
 public:
  using FrameSink = std::function<void(Image frame)>;

  virtual ~Media() = default;

  /// Decodes the frames of these ascending indices, or fails. An image has the one frame 0.
  virtual void decode(std::span<const uint32_t> frames, const FrameSink& take) const = 0;

  bool is_video() const { return fps > 0; }

  std::string name;  ///< For messages.
  Sha256 hash{};     ///< Of its bytes.
  Extent size;       ///< Of an image. A video's is known once a frame has been turned upright.
  uint32_t frame_count = 1;
  double fps = 0;
};

}  // namespace tenon
