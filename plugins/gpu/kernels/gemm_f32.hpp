// The f32 GEMM: a matmul of float weights and many rows. It avoids tensor cores, whose order of
// addition the GEMV could not reproduce.
#pragma once

#include "kernels/gemm.hpp"
#include "kernels/panel.hpp"

namespace tenon {
namespace gpu {

template <>
struct alignas(chunk_bytes) Shared<GemmF32> {
  float weights[run_columns][tile_size];
  float inputs[run_columns][tile_size];
};

TENON_DEVICE void put_sum(TENON_SHARED Shared<GemmF32>& shared, Cell cell, float sum) {
  const uint32_t output = cell.output % gated_outputs;
  TENON_SHARED float* sums =
      cell.output < gated_outputs ? shared.weights[output] : shared.inputs[output];
  sums[cell.item] = sum;
}
TENON_DEVICE float sum_at(TENON_SHARED const Shared<GemmF32>& shared, Cell cell) {
  const uint32_t output = cell.output % gated_outputs;
  return cell.output < gated_outputs ? shared.weights[output][cell.item]
                                     : shared.inputs[output][cell.item];
}

/// A thread has four consecutive items by four consecutive outputs, which are a wide load each.
TENON_DEVICE Cell cell_of(GemmF32 /*a*/, ThreadIndex tid, uint32_t index) {
  return {tid.index / 16 * 4 + index / 4, tid.index % 16 * 4 + index % 4};
}

/// Loads a run of a tile into shared memory. Each thread loads eight columns of one matrix row, and
/// of one item.
TENON_DEVICE void stage(MatmulArguments matmul, Tile tile, uint32_t column, ThreadIndex tid,
                        TENON_SHARED Shared<GemmF32>& shared) {
  const Rows x = matmul.x;
  const uint32_t own = tid.index % tile_size;
  const uint32_t first = tid.index / tile_size * 8;
  const Pointer<float> input = x[tile.items.item(own) / matmul.items_per_input];
  const Four low = load_four(input, column + first, x.columns);
  const Four high = load_four(input, column + first + 4, x.columns);
  const auto panel =
      panel_of(layout_of(tile.target.format), tile.matrix, divide_up(x.columns, panel_columns),
               tile.row, column / panel_columns);
  const EightWeights weights = panel.eight(column % panel_columns + first);
  TENON_UNROLL for (uint32_t i = 0; i < 8; ++i) {
    shared.weights[first + i][own] = weights.values[i];
    shared.inputs[first + i][own] = i < 4 ? low.values[i % 4] : high.values[i % 4];
  }
}

TENON_DEVICE Sums panel_sums(GemmF32 a, Tile tile, uint32_t panel, ThreadIndex tid,
                             TENON_SHARED Shared<GemmF32>& shared) {
  const bool has_items = cell_of(a, tid, 0).item < tile.items.count;
  const uint32_t end = smaller((panel + 1) * panel_columns, a.matmul.x.columns);
  Sums sums{};
  TENON_ROLLED for (uint32_t column = panel * panel_columns; column < end; column += run_columns) {
    stage(a.matmul, tile, column, tid, shared);
    barrier();
    for (uint32_t k = 0; k < run_columns && has_items; ++k) {
      TENON_UNROLL for (uint32_t i = 0; i < thread_cells; ++i) {
        const Cell cell = cell_of(a, tid, i);
        sums.values[i] =
            fma(shared.weights[k][cell.output], shared.inputs[k][cell.item], sums.values[i]);
      }
    }
    barrier();
  }
  return sums;
}

TENON_DEVICE void run(GemmF32 a, ThreadIndex tid, TENON_SHARED Shared<GemmF32>& shared) {
  gemm(a, tid, shared);
}

}  // namespace gpu
}  // namespace tenon
