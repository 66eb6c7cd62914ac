#include "core/models/vision/position_rows.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/float_rows.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

/// A place between two entries of a table.
struct Between {
  /// Of `index` among `count` points that span the table's `side` from corner to corner.
  Between(uint32_t index, uint32_t count, uint32_t side) {
    const double place = count > 1 ? static_cast<double>(index) * (side - 1) / (count - 1) : 0;
    before = static_cast<size_t>(place);
    after = std::min<size_t>(before + 1, side - 1);
    share = static_cast<float>(place - static_cast<double>(before));
  }

  size_t before;
  size_t after;
  float share;  ///< That of `after`.
};

std::vector<float> interpolated(const Tensor& table, uint32_t side, const PatchGrid& grid) {
  const size_t columns = table.columns;
  const std::vector<float> entries = float_rows(table, 0, table.rows);
  std::vector<float> rows;
  rows.reserve(grid.count() * columns);
  grid.for_each([&](uint32_t y, uint32_t x) {
    const Between down(y, grid.size.height, side);
    const Between across(x, grid.size.width, side);
    const auto in_line = [&](size_t line, size_t i) {
      const float left = entries[(line * side + across.before) * columns + i];
      return left + across.share * (entries[(line * side + across.after) * columns + i] - left);
    };
    for (size_t i = 0; i < columns; ++i) {
      const float upper = in_line(down.before, i);
      rows.push_back(upper + down.share * (in_line(down.after, i) - upper));
    }
  });
  return rows;
}

std::vector<float> summed_by_axis(const Tensor& table, const PatchGrid& grid) {
  const size_t columns = table.columns;
  const uint32_t longest = table.rows / 2;
  if (std::max(grid.size.height, grid.size.width) > longest) {
    fail(ErrorKind::invalid_argument,
         "an image is {} x {} patches, but the model has positions for only {} on a side",
         grid.size.width, grid.size.height, longest);
  }
  const std::vector<float> across = float_rows(table, 0, grid.size.width);
  const std::vector<float> down = float_rows(table, longest, grid.size.height);
  std::vector<float> rows;
  rows.reserve(grid.count() * columns);
  grid.for_each([&](size_t y, size_t x) {
    for (size_t i = 0; i < columns; ++i)
      rows.push_back(across[x * columns + i] + down[y * columns + i]);
  });
  return rows;
}

}  // namespace

std::vector<float> position_rows(const Checkpoint& encoder, const PatchGrid& grid) {
  const Positions kind = vision_family_of(encoder.config).positions;
  if (kind == Positions::none) return {};
  const Tensor& table = encoder.tensors.at("position_embedding.weight");
  const VisionConfig& c = vision_of(encoder.config);
  return kind == Positions::grid ? interpolated(table, c.image_size / c.patch, grid)
                                 : summed_by_axis(table, grid);
}

}  // namespace tenon
