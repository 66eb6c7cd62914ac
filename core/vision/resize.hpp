#pragma once

#include <cstdint>

#include "core/vision/image.hpp"

namespace tenon {

/// By Pillow's numbers, which processor configs use.
enum class Filter : uint32_t { lanczos = 1, bilinear = 2, bicubic = 3 };

/// Antialiased resampling, with the rounding of torchvision's for 8-bit images.
Image resize(Image image, Extent size, Filter filter);

}  // namespace tenon
