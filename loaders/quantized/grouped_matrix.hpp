#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "loaders/quantized/module.hpp"
#include "loaders/quantized/plane.hpp"

namespace tenon {

/// The rectangle of weights that share a scale. A size of 0 is the matrix's own.
struct ScaleBlock {
  uint32_t rows = 0;
  uint32_t columns = 0;
};

/// A matrix on its way into a grouped encoding: weight = scale * (code - zero point).
class GroupedMatrix {
 public:
  /// `encoding` is "int4", "int8" or "fp8". Rows of `codes` may be padded.
  GroupedMatrix(std::string_view encoding, uint32_t rows, uint32_t columns, ScaleBlock block,
                Plane codes);

  /// In a row.
  uint32_t groups() const { return divide_up(tensor_.columns, block_.columns); }

  /// A tensor with one number for each block, as a plane. Checks its shape.
  Plane per_block(const StoredTensor& stored) const;

  /// `plane` holds the numbers of `stored`, one for each group: floats, or powers of two in E8M0.
  /// Reading fails unless all are finite.
  void set_scales(const StoredTensor& stored, Plane plane);

  /// An unsigned byte for each group. FP8 has none.
  void set_zero_points(Plane plane) { zero_points_ = std::move(plane); }

  /// Act-order: `groups` says which group each column is in. The columns are sorted by it.
  void order_by(const StoredTensor& groups);

  Tensor tensor() &&;

  /// Makes it the module's "weight".
  void put_into(Module& module) &&;

 private:
  Tensor tensor_;
  ScaleBlock block_;
  Plane codes_;
  Plane scales_;
  std::optional<Plane> zero_points_;
};

/// Reports a scale that is not finite.
[[noreturn]] void fail_scale(const File& file, std::string_view tensor);

}  // namespace tenon
