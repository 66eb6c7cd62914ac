#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tenon {

/// In pixels, patches or tiles.
struct Extent {
  uint32_t height = 0;
  uint32_t width = 0;

  uint64_t area() const { return uint64_t{height} * width; }
  Extent operator/(uint32_t side) const { return {height / side, width / side}; }
  bool operator==(const Extent&) const = default;
};

/// Upright and opaque, with a byte each for red, green and blue.
struct Image {
  static constexpr size_t channels = 3;

  explicit Image(Extent extent = {}) : size(extent), pixels(extent.area() * channels) {}

  size_t row_bytes() const { return size.width * channels; }
  uint8_t* row(size_t y) { return &pixels[y * row_bytes()]; }
  const uint8_t* row(size_t y) const { return &pixels[y * row_bytes()]; }

  Extent size;
  std::vector<uint8_t> pixels;
};

}  // namespace tenon
