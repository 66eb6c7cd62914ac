// The MoE kernels besides the matmuls: the top-k softmax router, grouping items by expert, and the
// sum by routing weights. The expert ids never leave the device.
#pragma once

#include "kernels/block.hpp"
#include "kernels/items.hpp"
#include "kernels/math.hpp"

namespace tenon {
namespace gpu {

template <>
struct Shared<Route> {
  float warp_sums[block_threads / warp_lanes];
};

TENON_DEVICE void run(Route a, ThreadIndex tid, TENON_SHARED Shared<Route>& shared) {
  if (tid.x >= a.step.row_count()) return;
  const Pointer<float> logits = a.logits[tid.x];
  const Pointer<float> experts = a.experts[tid.x];

  // An expert's rank is the number of those above it.
  for (uint32_t own = tid.index; own < a.logits.columns; own += block_threads) {
    const uint32_t key = sort_key(logits[own]);
    uint32_t above = 0;
    for (uint32_t other = 0; other < a.logits.columns; ++other) {
      const uint32_t other_key = sort_key(logits[other]);
      above += other_key > key || (other_key == key && other < own) ? 1 : 0;
    }
    if (above < a.op.ranks) experts[above] = float(own);
  }
  barrier();

  const bool normalizes = a.op.normalizes != 0;
  const float largest = logits[uint32_t(experts[0])];
  float total = 0;
  for (uint32_t i = tid.index; i < (normalizes ? a.op.ranks : a.logits.columns);
       i += block_threads) {
    total += exp(logits[normalizes ? uint32_t(experts[i]) : i] - largest);
  }
  total = sum_of_block<block_threads>(total, tid, shared.warp_sums);

  for (uint32_t rank = tid.index; rank < a.op.ranks; rank += block_threads) {
    const uint32_t expert = uint32_t(experts[rank]);
    const float probability = exp(logits[expert] - largest) / total;
    a.routing_weights[tid.x][rank] =
        a.scales.exists() ? probability * a.scales[expert] : probability;
  }
}

template <>
struct Shared<ListItems> {
  uint32_t counts[warp_lanes];
};

/// Lists one expert's items. Each thread passes over its part twice: to count them, and to write
/// them.
TENON_DEVICE void run(ListItems a, ThreadIndex tid, TENON_SHARED Shared<ListItems>& shared) {
  const uint32_t all = count_of(a.items);
  const uint32_t stretch = divide_up(all, warp_lanes);
  const uint32_t first = tid.index * stretch;
  const uint32_t end = smaller(first + stretch, all);
  uint32_t count = 0;
  for (uint32_t item = first; item < end; ++item) {
    count += expert_of(a.items, item) == tid.x ? 1 : 0;
  }
  shared.counts[tid.index] = count;
  barrier();

  const Pointer<uint32_t> list = a.lists + uint64_t(tid.x) * a.list_stride;
  uint32_t listed = 0;
  for (uint32_t i = 0; i < tid.index; ++i) listed += shared.counts[i];
  for (uint32_t item = first; item < end && listed + 1 < a.list_stride; ++item) {
    if (expert_of(a.items, item) == tid.x) list[++listed] = item;
  }
  if (tid.index == warp_lanes - 1) list[0] = smaller(listed, a.list_stride - 1);
}

TENON_DEVICE void run(ClearForeign a, ThreadIndex tid,
                      TENON_SHARED Shared<ClearForeign>& /*shared*/) {
  if (tid.x >= count_of(a.items) || expert_of(a.items, tid.x) != foreign_expert) return;
  for (uint32_t i = tid.index; i < a.y.columns; i += block_threads) a.y[tid.x][i] = 0;
}

TENON_DEVICE void run(Combine a, ThreadIndex tid, TENON_SHARED Shared<Combine>& /*shared*/) {
  const uint32_t i = tid.across();
  if (tid.x >= a.step.row_count() || i >= a.y.columns) return;
  float sum = 0;
  for (uint32_t rank = 0; rank < a.routing_weights.columns; ++rank) {
    sum = fma(a.routing_weights[tid.x][rank], a.results[tid.x][rank * a.y.columns + i], sum);
  }
  a.y[tid.x][i] = sum;
}

}  // namespace gpu
}  // namespace tenon
