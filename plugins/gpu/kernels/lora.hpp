#pragma once

#include "kernels/block.hpp"

namespace tenon {
namespace gpu {

struct Adapter {
  Pointer<float> down;
  Pointer<float> up;
  uint32_t rank;
};

TENON_DEVICE Adapter adapter_of(Adapters adapters, Step step, uint32_t row) {
  const uint32_t number = step.of_row(row, row_adapter);
  if (number == 0 || number > adapters.count) return {};
  const Pointer<uint64_t> entry = adapters.table + 3 * (number - 1);
  return {{entry[0]}, {entry[1]}, uint32_t(entry[2])};
}

TENON_DEVICE void run(LoraDown a, ThreadIndex tid, TENON_SHARED Shared<LoraDown>& /*shared*/) {
  const uint32_t row = tid.x;
  if (row >= a.step.row_count()) return;
  const Adapter adapter = adapter_of(a.adapters, a.step, row);
  const uint32_t rank = tid.across() / warp_lanes;
  const uint32_t columns = rank < adapter.rank ? a.x.columns : 0;
  float sum = 0;
  for (uint32_t i = tid.lane(); i < columns; i += warp_lanes) {
    sum = fma(adapter.down[uint64_t(rank) * columns + i], a.x[row][i], sum);
  }
  sum = sum_of_lanes<warp_lanes>(sum);
  if (columns != 0 && tid.lane() == 0) a.hidden[row][rank] = sum;
}

TENON_DEVICE void run(LoraUp a, ThreadIndex tid, TENON_SHARED Shared<LoraUp>& /*shared*/) {
  const uint32_t row = tid.x;
  const uint32_t column = tid.across();
  if (row >= a.step.row_count() || column >= a.y.columns) return;
  const Adapter adapter = adapter_of(a.adapters, a.step, row);
  float sum = 0;
  for (uint32_t i = 0; i < adapter.rank; ++i) {
    sum = fma(adapter.up[uint64_t(column) * adapter.rank + i], a.hidden[row][i], sum);
  }
  const float base = a.base[row][column];
  a.y[row][column] = adapter.rank == 0 ? base : base + sum;
}

}  // namespace gpu
}  // namespace tenon
