#include "core/vision/patches.hpp"

namespace tenon {

std::vector<float> to_patches(const Image& tile, const PatchGrid& grid, uint32_t side,
                              const Normalization& normalization) {
  std::array<std::array<float, 256>, Image::channels> values{};
  for (size_t channel = 0; channel < Image::channels; ++channel) {
    for (size_t level = 0; level < 256; ++level) {
      values[channel][level] = (static_cast<float>(level) / 255 - normalization.mean[channel]) /
                               normalization.deviation[channel];
    }
  }
  std::vector<float> rows(size_t{grid.count()} * Image::channels * side * side);
  float* to = rows.data();
  grid.for_each([&](size_t y, size_t x) {
    for (size_t channel = 0; channel < Image::channels; ++channel) {
      for (size_t line = y * side; line < (y + 1) * side; ++line) {
        const uint8_t* from = tile.row(line) + x * side * Image::channels + channel;
        for (size_t i = 0; i < side; ++i) *to++ = values[channel][from[i * Image::channels]];
      }
    }
  });
  return rows;
}

std::vector<float> merge_rows(std::span<const float> rows, size_t columns, size_t count,
                              Merging merging) {
  if (merging == Merging::by_patch) return {rows.begin(), rows.end()};
  const bool averages = merging == Merging::averaged;
  std::vector<float> merged(averages ? rows.size() / count : rows.size());
  for (size_t row = 0; row < rows.size() / columns; ++row) {
    const size_t first = row / count * columns;
    for (size_t column = 0; column < columns; ++column) {
      const float value = rows[row * columns + column];
      if (averages) {
        merged[first + column] += value / static_cast<float>(count);
      } else {
        merged[(first + column) * count + row % count] = value;
      }
    }
  }
  return merged;
}

}  // namespace tenon
