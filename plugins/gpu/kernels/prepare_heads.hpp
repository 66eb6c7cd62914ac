// The QK norm, RoPE and the write to the KV cache in one kernel, with the bits of the separate
// ones. A warp has one head of one row.
#pragma once

#include "kernels/kv_cache.hpp"
#include "kernels/rowwise.hpp"

namespace tenon {
namespace gpu {

template <>
struct Shared<PrepareHeads> {
  /// A gap after each run spreads the runs over the banks.
  float heads[block_threads / warp_lanes][narrow_norm / run_columns * (run_columns + 1)];
};

TENON_DEVICE uint32_t with_gaps(uint32_t dim) { return dim + dim / run_columns; }

/// Loads a head of `dims` dimensions, normalized if it has a gain, and padded with zeros.
TENON_DEVICE void load_head(Heads heads, Pointer<float> source, uint32_t dims, uint32_t lane,
                            TENON_SHARED float* head) {
  const uint32_t loads = narrow_norm / warp_lanes / 4;
  const uint32_t gains = heads.gain.exists() ? dims : 0;
  Four x[loads];
  Four gain[loads];
  TENON_UNROLL for (uint32_t i = 0; i < loads; ++i) {
    x[i] = load_four(source, 4 * (i * warp_lanes + lane), dims);
    gain[i] = load_four(heads.gain, 4 * (i * warp_lanes + lane), gains);
  }
  float sum = 0;
  TENON_UNROLL for (uint32_t i = 0; i < 4 * loads; ++i) {
    sum = fma(x[i / 4].values[i % 4], x[i / 4].values[i % 4], sum);
  }
  const float factor = 1 / sqrt(sum_of_lanes<warp_lanes>(sum) / float(dims) + heads.epsilon);
  TENON_UNROLL for (uint32_t i = 0; i < 4 * loads; ++i) {
    const uint32_t dim = 4 * (i / 4 * warp_lanes + lane) + i % 4;
    const float own = x[i / 4].values[i % 4];
    head[with_gaps(dim)] = dim < gains ? fma(own * factor, gain[i / 4].values[i % 4], 0.0F) : own;
  }
}

TENON_DEVICE void rotate_head(Rotations by, Step step, uint32_t row, uint32_t lane,
                              TENON_SHARED float* head) {
  for (uint32_t index = lane; index < by.pairs; index += warp_lanes) {
    const RotatedPair pair(by.op, by.pairs, index);
    const Rotation rotation = rotation_of(by, step, row, index);
    const float first = head[with_gaps(pair.first)];
    const float second = head[with_gaps(pair.second)];
    head[with_gaps(pair.first)] = pair.turn_first(first, second, rotation);
    head[with_gaps(pair.second)] = pair.turn_second(first, second, rotation);
  }
}

/// The heads of a row are those of its queries, and then each KV head's key and value.
TENON_DEVICE void run(PrepareHeads a, ThreadIndex tid, TENON_SHARED Shared<PrepareHeads>& shared) {
  const uint32_t row = tid.x;
  if (row >= a.step.row_count()) return;
  const uint32_t dims = a.cache.head_dim;
  const uint32_t index = tid.across() / warp_lanes;
  const bool is_query = index * dims < a.y.columns;
  const uint32_t cached = index - a.y.columns / dims;
  const bool is_cached = !is_query && cached < 2 * a.cache.heads;
  const Heads heads = is_query ? a.queries : cached % 2 == 0 ? a.keys : a.values;
  const uint32_t start = (is_query ? index : is_cached ? cached / 2 : 0) * dims;
  const uint32_t position = a.step.of_row(row, row_position);
  const uint64_t page =
      is_cached ? a.cache.pages.at(a.step, a.step.of_row(row, row_sequence), position) : 0;

  TENON_SHARED float* head = shared.heads[tid.warp()];
  load_head(heads, heads.x[row] + start, dims, tid.lane(), head);
  barrier();
  rotate_head(heads.rope, a.step, row, tid.lane(), head);
  barrier();
  for (uint32_t dim = tid.lane(); is_query && dim < dims; dim += warp_lanes) {
    a.y[row][start + dim] = head[with_gaps(dim)];
  }
  const uint32_t runs = divide_up(dims, run_columns);
  if (page == 0 || tid.lane() >= runs) return;
  float x[run_columns];
  TENON_UNROLL for (uint32_t i = 0; i < run_columns; ++i) {
    x[i] = head[with_gaps(tid.lane() * run_columns) + i];
  }
  CachedRun(a.cache.bits, page, cached * runs + tid.lane(), position % page_tokens).write(x);
}

}  // namespace gpu
}  // namespace tenon
