// Which positions a query sees, and where attention leaves the result of a KV split.
#pragma once

#include "kernels/arguments.hpp"

namespace tenon {
namespace gpu {

TENON_DEVICE uint32_t last_visible(Attention a, uint32_t row) {
  const uint32_t last = a.step.of_row(row, row_last_visible + a.op.sees_ahead);
  if (a.op.sees_ahead != TENON_AHEAD_SEQUENCE || a.op.window == 0) return last;
  const uint32_t position = a.step.of_row(row, row_position);
  return position + smaller(last - position, a.op.window - 1);
}

TENON_DEVICE float relative_bias(Attention a, uint32_t row, uint32_t head, uint32_t key) {
  const uint32_t query = a.step.of_row(row, row_position);
  const uint32_t place = smaller(larger(key + a.bias_reach, query) - query, 2 * a.bias_reach);
  return a.bias[head * (2 * a.bias_reach + 1) + place];
}

TENON_DEVICE uint32_t window_start(Attention a, uint32_t row) {
  if (a.op.window == 0) return 0;
  return larger(a.step.of_row(row, row_position) + 1, a.op.window) - a.op.window;
}

/// For the tile of dimensions that holds `dim`.
TENON_DEVICE Pointer<float> partial_of(Attention a, uint32_t slot, uint32_t head, uint32_t dim,
                                       uint32_t kv_split) {
  const uint32_t tile =
      (slot * a.op.heads + head) * divide_up(a.cache.head_dim, tile_dims) + dim / tile_dims;
  return a.partials + (uint64_t(tile) * kv_splits + kv_split) * a.partial_floats;
}

}  // namespace gpu
}  // namespace tenon
