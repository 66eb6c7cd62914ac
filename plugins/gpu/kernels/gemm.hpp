// What the int8 and f32 GEMMs share: a block's tile, the order of addition, and split-K.
#pragma once

#include "kernels/block.hpp"
#include "kernels/gating.hpp"
#include "kernels/items.hpp"

namespace tenon {
namespace gpu {

/// A gated tile has this many outputs of the gate projection, and then the same of the up one.
TENON_CONSTANT uint32_t gated_outputs = tile_size / 2;

/// A GEMM tile: up to `tile_size` items by as many outputs. A thread stages one output's weights.
struct Tile {
  TENON_DEVICE Tile(MatmulArguments matmul, ItemTile own, ThreadIndex tid)
      : items(own),
        target(target_of(matmul, tid.y)),
        matrix(matrix_of(
            tid.index % tile_size < matmul.block_outputs ? target.matrices : matmul.second.matrices,
            own.expert)),
        first_output((tid.y - target.first_block) * matmul.block_outputs),
        row(smaller(first_output + tid.index % matmul.block_outputs, target.y.columns - 1)) {}

  ItemTile items;
  Target target;
  DeviceMatrix matrix;
  uint32_t first_output;
  uint32_t row;  ///< The thread's, in `matrix`. One that is past the end repeats the last.
};

/// A place in a tile.
struct Cell {
  uint32_t item;
  uint32_t output;
};

TENON_CONSTANT uint32_t thread_cells = tile_size * tile_size / matmul_threads;

/// One thread's part of a tile.
struct Sums {
  float values[thread_cells];

  TENON_DEVICE void add(Sums more) {
    TENON_UNROLL for (uint32_t i = 0; i < thread_cells; ++i) values[i] += more.values[i];
  }
};

/// Where one item's sums over one segment are, for a tile of outputs.
TENON_DEVICE Pointer<float> partials_of(SplitK split, uint32_t item, uint32_t tile,
                                        uint32_t segment) {
  return split.partials +
         ((uint64_t(item) * split.output_tiles + tile) * split.segments + segment) * tile_size;
}

/// The sums of a gated tile meet in the shared memory that staged its operands, for which each
/// kernel overloads `put_sum` and `sum_at`.
template <class Kernel>
TENON_DEVICE void finish_gated(Kernel a, Tile tile, Sums totals, ThreadIndex tid,
                               TENON_SHARED Shared<Kernel>& shared) {
  TENON_UNROLL for (uint32_t i = 0; i < thread_cells; ++i) {
    put_sum(shared, cell_of(a, tid, i), totals.values[i]);
  }
  barrier();
  const uint32_t quads = gated_outputs / 4;
  const uint32_t column = tid.index % quads * 4;
  TENON_ROLLED for (uint32_t first = 0; first < tile.items.count; first += matmul_threads / quads) {
    const uint32_t index = first + tid.index / quads;
    Four gate;
    Four up;
    TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
      gate.values[i] = sum_at(shared, Cell{index, column + i});
      up.values[i] = sum_at(shared, Cell{index, gated_outputs + column + i});
    }
    store_gated(a.matmul, tile.items.expert, tile.items.item(index), tile.first_output + column,
                gate, up, index < tile.items.count);
  }
}

/// Each kernel overloads `panel_sums`, which multiplies a tile over one panel, and `cell_of`, which
/// says where in the tile one of a thread's sums belongs.
template <class Kernel>
TENON_DEVICE void gemm(Kernel a, ThreadIndex tid, TENON_SHARED Shared<Kernel>& shared) {
  const ItemTile items(a.matmul, tid.x);
  if (items.count == 0) return;
  const Tile tile(a.matmul, items, tid);
  const uint32_t panels = divide_up(a.matmul.x.columns, panel_columns);
  const bool is_split = a.split.partials.exists();
  const uint32_t end_segment = is_split ? tid.z + 1 : segments_of(panels);

  Sums totals{};
  TENON_ROLLED for (uint32_t segment = tid.z; segment < end_segment; ++segment) {
    Sums sums{};
    const uint32_t end = first_panel_of(segment + 1, panels);
    TENON_ROLLED for (uint32_t panel = first_panel_of(segment, panels); panel < end; ++panel) {
      sums.add(panel_sums(a, tile, panel, tid, shared));
    }
    totals.add(sums);
  }

  if (a.matmul.is_gated != 0 && !is_split) return finish_gated(a, tile, totals, tid, shared);
  TENON_UNROLL for (uint32_t i = 0; i < thread_cells; ++i) {
    const Cell cell = cell_of(a, tid, i);
    if (cell.item >= items.count) continue;
    const uint32_t item = items.item(cell.item);
    if (is_split) {
      partials_of(a.split, item, tid.y, tid.z)[cell.output] = totals.values[i];
    } else {
      store_output(tile.target, tile.matrix, item, tile.first_output + cell.output,
                   totals.values[i]);
    }
  }
}

template <>
struct Shared<AddSegments> {
  float totals[added_items][tile_size];
};

TENON_DEVICE void run(AddSegments a, ThreadIndex tid, TENON_SHARED Shared<AddSegments>& shared) {
  const uint32_t count = count_of(a.matmul.items);
  if (tid.x * added_items >= count) return;
  const uint32_t index = tid.index / tile_size;
  const bool has_item = tid.x * added_items + index < count;
  const uint32_t item = smaller(tid.x * added_items + index, count - 1);
  const uint32_t own = tid.index % tile_size;
  // The loads are unconditional, so that all are in flight at once.
  float sums[max_segments];
  TENON_UNROLL for (uint32_t i = 0; i < max_segments; ++i) {
    sums[i] = partials_of(a.split, item, tid.y, smaller(i, a.split.segments - 1))[own];
  }
  float total = 0;
  TENON_UNROLL for (uint32_t i = 0; i < max_segments; ++i) {
    if (i < a.split.segments) total += sums[i];
  }
  if (a.matmul.is_gated == 0) {
    if (!has_item) return;
    const Target target = target_of(a.matmul, tid.y);
    return store_output(target, target.matrices.only, item,
                        (tid.y - target.first_block) * tile_size + own, total);
  }

  shared.totals[index][own] = total;
  barrier();
  const uint32_t column = 4 * own % gated_outputs;
  Four gate;
  Four up;
  TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
    gate.values[i] = shared.totals[index][column + i];
    up.values[i] = shared.totals[index][gated_outputs + column + i];
  }
  store_gated(a.matmul, 0, item, tid.y * gated_outputs + column, gate, up,
              has_item && column == 4 * own);
}

}  // namespace gpu
}  // namespace tenon
