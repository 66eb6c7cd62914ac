// The arguments of CUDA's tensor-core kernels, which are in plugins/cuda/mma, and the shapes
// that the planner needs for their grids and their shared memory.
#pragma once

#include "kernels/arguments.hpp"

/// From compute capability 8.0 on.
#define TENON_MMA_KERNELS(X)        \
  X(MmaGemvInt8, matmul_threads)    \
  X(MmaGemvBf16, matmul_threads)    \
  X(MmaGemmInt8, int8_tile_threads) \
  X(MmaGemmBf16, bf16_tile_threads) \
  X(MmaAttention64, block_threads)  \
  X(MmaAttention128, block_threads) \
  X(MmaAttention256, block_threads)

/// On Hopper alone.
#define TENON_WGMMA_KERNELS(X) X(WgmmaGemmBf16, bf16_tile_threads)

namespace tenon::gpu {

/// An mma multiplies a strip by this many items.
TENON_CONSTANT uint32_t mma_items = 8;

/// Each warp of the bf16 GEMV stages a slice of its items, padded against bank conflicts.
TENON_CONSTANT uint32_t gemv_item_bytes = 2 * slice_columns + chunk_bytes;
TENON_EVERYWHERE uint32_t gemv_staging_bytes(bool is_int8) {
  return is_int8 ? 0 : matmul_threads / warp_lanes * mma_items * gemv_item_bytes;
}

/// A GEMV's sums for one segment of a strip, with padding against bank conflicts.
TENON_CONSTANT uint32_t gemv_sums_bytes = mma_items * (strip_rows + 4) * 4;

/// The work of a GEMM's block, and what each stage of its pipeline holds.
struct GemmShape {
  uint32_t warps;
  uint32_t warp_strips;
  uint32_t items;
  uint32_t stage_columns;
  uint32_t item_bytes;  ///< In a stage.

  /// Whether the total of the earlier segments waits in shared memory, after the stages, to leave
  /// the registers to the product.
  bool parks_totals;

  TENON_EVERYWHERE uint32_t outputs() const { return warps * warp_strips * strip_rows; }

  /// A row of results in shared memory, with padding against bank conflicts.
  TENON_EVERYWHERE uint32_t result_stride() const { return outputs() + 4; }
};

/// The items of the int8 GEMM's tile of 128 outputs: 128 in eight warps, or 64 in four. A variant
/// in tests/evidence/variants.txt sets the other, to be timed on a GPU.
#ifndef TENON_TILE_ITEMS
#define TENON_TILE_ITEMS 128
#endif

/// An item's slice is padded against bank conflicts.
TENON_CONSTANT GemmShape int8_tile{.warps = TENON_TILE_ITEMS / 16,
                                   .warp_strips = TENON_TILE_ITEMS == 64 ? 2 : 1,
                                   .items = TENON_TILE_ITEMS,
                                   .stage_columns = slice_columns,
                                   .item_bytes = 4 * slice_words + chunk_bytes,
                                   .parks_totals = TENON_TILE_ITEMS == 64};
TENON_CONSTANT GemmShape bf16_tile{8, 1, 128, 64, 128, false};
TENON_CONSTANT uint32_t int8_tile_threads = int8_tile.warps * warp_lanes;
TENON_CONSTANT uint32_t bf16_tile_threads = bf16_tile.warps * warp_lanes;

/// A stage has half of a quantized panel's codes, and all its scales.
TENON_EVERYWHERE uint32_t staged_strip_bytes(Layout layout, uint32_t spans) {
  if (!is_integer(layout)) return strip_rows * 128;
  return panel_bytes(layout, spans) - code_bytes(layout) / 2;
}

/// A warp multiplies at least this many items, whether or not the tile has them.
TENON_CONSTANT uint32_t least_gemm_items = 32;

TENON_EVERYWHERE uint32_t staged_items_bytes(GemmShape shape, uint32_t tile_items) {
  return larger(tile_items, least_gemm_items) * shape.item_bytes;
}
TENON_EVERYWHERE uint32_t gemm_stage_bytes(GemmShape shape, uint32_t tile_items,
                                           uint32_t strip_bytes) {
  return staged_items_bytes(shape, tile_items) + shape.warps * shape.warp_strips * strip_bytes;
}

struct MmaMatmul {
  MatmulArguments matmul;

  uint32_t prefetched_panels;  ///< How far a warp's L2 prefetches run ahead of its loads.
  uint32_t stages;             ///< Of a GEMM's pipeline.
  uint32_t strip_bytes;        ///< In a stage.

  /// With split-K, each segment has a GEMM block of its own. The last to finish adds them up.
  uint32_t item_tiles;
  Pointer<float> partials;    ///< [tile, segment, item, output]
  Pointer<uint32_t> tickets;  ///< One for each tile, which is zero between launches.
};

/// grid: tile of items, the targets' blocks of outputs.
struct MmaGemvInt8 : MmaMatmul {};
struct MmaGemvBf16 : MmaMatmul {};

/// grid: tile of items, the targets' blocks of outputs, segment.
struct MmaGemmInt8 : MmaMatmul {};
struct MmaGemmBf16 : MmaMatmul {};
struct WgmmaGemmBf16 : MmaMatmul {};

TENON_CONSTANT uint32_t mma_tile_queries = 64;
TENON_CONSTANT uint32_t max_mma_head_dim = 256;

/// The pages whose addresses a block looks up at once.
TENON_CONSTANT uint32_t listed_pages = 256;

/// What attention keeps in shared memory, for heads of up to `dims` dimensions.
struct AttentionShape {
  uint32_t dims;

  TENON_EVERYWHERE uint32_t value_dims() const { return smaller(dims, tile_dims); }
  TENON_EVERYWHERE uint32_t stage_bytes() const { return page_tokens * 2 * (dims + value_dims()); }
  TENON_EVERYWHERE uint32_t stages() const { return dims > tile_dims ? 2 : dims > 64 ? 3 : 4; }

  /// Each query's merged splits: its weighted sum, its normalizer, and padding against bank
  /// conflicts.
  TENON_EVERYWHERE uint32_t merged_bytes() const { return 4 * (value_dims() + 8); }
  TENON_EVERYWHERE uint32_t shared_bytes() const {
    return stages() * stage_bytes() + mma_tile_queries * merged_bytes() + 12 * listed_pages +
           4 * value_dims();
  }
};

/// grid: KV head, tile of queries and tile of dimensions; work.
struct MmaAttention {
  Attention attention;
  Pointer<uint32_t> tickets;  ///< [slot, x of the grid], which are zero between launches.
  uint32_t blocks;            ///< The x of the grid.
};
struct MmaAttention64 : MmaAttention {};
struct MmaAttention128 : MmaAttention {};
struct MmaAttention256 : MmaAttention {};

}  // namespace tenon::gpu
