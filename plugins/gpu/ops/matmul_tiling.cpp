#include "ops/matmul_tiling.hpp"

#include <algorithm>
#include <bit>

#include "sizes.hpp"

namespace tenon::gpu {
namespace {

/// Up to this many rows run as a portable GEMV, in which each reads the weights for itself.
constexpr uint32_t max_portable_gemv_rows = 4;

/// Beyond this many rows, the partial sums of split-K would cost more than idle multiprocessors.
constexpr uint32_t max_split_k_rows = 128;

/// What all the resident warps may have prefetched and not yet loaded: a part of a large L2 cache.
constexpr uint32_t prefetched_bytes_per_processor = 128 << 10;

/// The most stages that a GEMM copies ahead, for which it has a wait.
constexpr uint32_t max_stages_ahead = 4;

/// The driver keeps this much of a multiprocessor's shared memory for each block.
constexpr uint32_t reserved_shared_bytes = 1024;

/// The fewest rows of a step in the bucket.
uint32_t least_rows(const MatmulShape& shape) { return std::bit_ceil(shape.rows) / 2 + 1; }

const GemmShape& gemm_shape(const MatmulShape& shape) {
  return shape.form == Form::int8 ? int8_tile : bf16_tile;
}

uint32_t gemm_outputs(const MatmulShape& shape) {
  return gemm_shape(shape).outputs() / (shape.is_gated ? 2 : 1);
}

template <class Measure>
uint32_t most_of(const MatmulShape& shape, const Measure& bytes) {
  uint32_t most = 0;
  for (const auto& each : shape.matrices)
    most = std::max(most, bytes(layout_of(each.format), each.spans));
  return most;
}

/// `strips` is how many are read at once, on the whole GPU.
uint32_t panels_to_prefetch(const MatmulShape& shape, const Traits& traits, uint64_t strips) {
  const uint64_t room = uint64_t{traits.processors} * prefetched_bytes_per_processor;
  return static_cast<uint32_t>(std::clamp<uint64_t>(
      room / (std::max<uint64_t>(strips, 1) * most_of(shape, panel_bytes)), 1, shape.panels));
}

/// A small float matrix, such as a router's, is read from the L2 cache by each row. That beats the
/// GEMM's chain of stages for as long as all the GEMV's blocks are resident at once.
bool suits_portable_gemv(const MatmulShape& shape, const Traits& traits) {
  constexpr uint64_t resident_strips = 4;  // On a multiprocessor: two blocks, at 2,048 columns.
  if (shape.rows <= max_portable_gemv_rows) return true;
  return shape.form == Form::f32 && shape.experts == 0 &&
         uint64_t{shape.rows} * shape.blocks(strip_rows) <= resident_strips * traits.processors;
}

MatmulTiling portable_tiling(const MatmulShape& shape, const Traits& traits) {
  const bool is_int8 = shape.form == Form::int8;
  const auto leaves_idle = [&](uint32_t tile_items, uint32_t block_outputs) {
    const uint64_t tiles = uint64_t{divide_up(least_rows(shape), tile_items)} * shape.top_k;
    return tiles * shape.blocks(block_outputs) < traits.processors;
  };
  if (!suits_portable_gemv(shape, traits)) {
    const uint32_t outputs = tile_size / (shape.is_gated ? 2 : 1);
    const bool splits_k = shape.experts == 0 && shape.panels > 1 && leaves_idle(tile_size, outputs);
    return {is_int8 ? KernelId::GemmInt8 : KernelId::GemmF32, tile_size, outputs, splits_k};
  }
  uint32_t strips = std::max(matmul_threads / strip_rows / shape.panels, 1U);
  if (shape.is_gated) strips = std::max(std::bit_floor(strips) / 2, 1U);
  if (leaves_idle(1, strips * strip_rows)) strips = divide_up(strips, 2);
  if (shape.is_gated) strips = std::max(strips, run_columns / strip_rows);
  return {is_int8 ? KernelId::GemvInt8 : KernelId::GemvF32, 1, strips * strip_rows};
}

MatmulTiling gemv_tiling(const MatmulShape& shape, const Traits& traits, uint32_t tile_items) {
  constexpr uint32_t warps = matmul_threads / warp_lanes;
  const uint32_t segments = segments_of(shape.panels);
  const uint32_t tiles = divide_up(least_rows(shape) * shape.top_k, tile_items);
  uint32_t outputs = std::bit_floor(warps / segments) * strip_rows;
  // A gated block quantizes its own results, so it has whole runs.
  const uint32_t least = shape.is_gated ? run_columns : strip_rows / 2;
  if (shape.is_gated) outputs = std::max(outputs / 2, least);
  while (outputs > least && tiles * shape.blocks(outputs) < traits.processors) outputs /= 2;

  const uint32_t sums = divide_up(outputs, strip_rows) * (shape.is_gated ? 2 : 1) * segments;
  const uint64_t resident = std::min(tiles * shape.blocks(outputs), 2 * traits.processors);
  return {.kernel = shape.form == Form::int8 ? KernelId::MmaGemvInt8 : KernelId::MmaGemvBf16,
          .tile_items = tile_items,
          .block_outputs = outputs,
          .prefetched_panels = panels_to_prefetch(shape, traits, resident * std::min(sums, warps)),
          .shared_bytes = gemv_staging_bytes(shape.form == Form::int8) + sums * gemv_sums_bytes};
}

KernelId gemm_kernel(const MatmulShape& shape, const Traits& traits) {
  if (shape.form == Form::int8) return KernelId::MmaGemmInt8;
  const bool is_native = std::ranges::all_of(
      shape.matrices, [](const auto& each) { return each.format == Format::bf16; });
  return is_native && traits.kernels == KernelSet::wgmma ? KernelId::WgmmaGemmBf16
                                                         : KernelId::MmaGemmBf16;
}

MatmulTiling gemm_tiling(const MatmulShape& shape, const Traits& traits, uint32_t tile_items,
                         bool splits_k) {
  const GemmShape& gemm = gemm_shape(shape);
  MatmulTiling tiling{gemm_kernel(shape, traits), tile_items, gemm_outputs(shape), splits_k};
  const uint32_t readers =
      shape.blocks(tiling.block_outputs) * (splits_k ? segments_of(shape.panels) : 1);
  if (shape.experts == 0) {
    tiling.prefetched_panels =
        panels_to_prefetch(shape, traits, uint64_t{readers} * gemm.outputs() / strip_rows);
  }
  tiling.strip_bytes = most_of(shape, staged_strip_bytes);

  // The registers hold eight warps of a GEMM, and the stages share what memory that leaves a block.
  const uint32_t totals = gemm.parks_totals && !splits_k ? 4 * tile_items * gemm.outputs() : 0;
  const uint32_t blocks = 8 / gemm.warps;
  const uint32_t room = std::min(traits.block_shared_bytes,
                                 traits.processor_shared_bytes / blocks - reserved_shared_bytes);
  const uint32_t stage_bytes = gemm_stage_bytes(gemm, tile_items, tiling.strip_bytes);
  const uint32_t in_use = tiling.kernel == KernelId::WgmmaGemmBf16 ? 2 : 1;
  tiling.stages = std::clamp((room - totals) / stage_bytes, in_use + 1, in_use + max_stages_ahead);
  tiling.shared_bytes =
      std::max(tiling.stages * stage_bytes + totals, 4 * tile_items * gemm.result_stride());
  const bool fits = tiling.shared_bytes <= traits.block_shared_bytes;
  return fits || tile_items <= least_gemm_items
             ? tiling
             : gemm_tiling(shape, traits, tile_items / 2, splits_k);
}

MatmulTiling dense_tiling(const MatmulShape& shape, const Traits& traits) {
  if (shape.rows <= mma_items) return gemv_tiling(shape, traits, mma_items);
  uint32_t items = std::clamp(std::bit_ceil(shape.rows), least_gemm_items, gemm_shape(shape).items);
  const auto fills = [&](uint32_t parts) {
    const uint32_t tiles = divide_up(least_rows(shape), items);
    return tiles * shape.blocks(gemm_outputs(shape)) * parts >= traits.processors;
  };
  while (!fills(1) && items > least_gemm_items) items /= 2;
  const bool splits_k = !fills(1) && shape.rows <= max_split_k_rows && shape.panels > 1;
  const uint32_t parts = splits_k ? segments_of(shape.panels) : 1;
  if (!fills(parts)) items /= 2;
  if (!fills(parts) && shape.rows <= 2 * mma_items) return gemv_tiling(shape, traits, mma_items);
  return gemm_tiling(shape, traits, items, splits_k);
}

MatmulTiling expert_tiling(const MatmulShape& shape, const Traits& traits) {
  if (shape.rows <= max_portable_gemv_rows) return gemv_tiling(shape, traits, 1);
  const bool few_share_an_expert =
      uint64_t{shape.rows} * shape.top_k <= uint64_t{mma_items / 2} * shape.experts;
  if (shape.rows <= mma_items || few_share_an_expert) return gemv_tiling(shape, traits, mma_items);
  return gemm_tiling(shape, traits, gemm_shape(shape).items, false);
}

}  // namespace

uint32_t MatmulShape::blocks(uint32_t block_outputs, size_t count) const {
  if (is_gated && count > 0) {
    return divide_up(matrices.front().outputs, panel_columns) * (panel_columns / block_outputs);
  }
  uint32_t sum = 0;
  for (size_t i = 0; i < std::min(count, matrices.size()); ++i)
    sum += divide_up(matrices[i].outputs, block_outputs);
  return sum;
}

bool uses_mma(Form form, const Traits& traits) {
  return form != Form::f32 && traits.kernels != KernelSet::portable;
}

MatmulTiling choose_tiling(const MatmulShape& shape, const Traits& traits) {
  if (!uses_mma(shape.form, traits)) return portable_tiling(shape, traits);
  return shape.experts == 0 ? dense_tiling(shape, traits) : expert_tiling(shape, traits);
}

uint64_t portable_split_k_bytes(MatmulShape shape, const Traits& traits) {
  // The buckets are the limit, and the powers of two below it.
  for (shape.rows = shape.max_rows; shape.rows > 0; shape.rows = std::bit_floor(shape.rows - 1)) {
    const MatmulTiling tiling = portable_tiling(shape, traits);
    if (!tiling.splits_k) continue;
    return product_of(shape.rows, shape.blocks(tiling.block_outputs), segments_of(shape.panels),
                      tile_size, sizeof(float));
  }
  return 0;
}

/// K is split only while the least rows of a bucket leave multiprocessors idle, and a bucket's most
/// rows take at most twice their tiles.
SplitKRoom split_k_room(const MatmulShape& shape, const Traits& traits) {
  if (!uses_mma(shape.form, traits) || shape.experts != 0 || shape.max_rows <= mma_items) return {};
  const uint32_t blocks = shape.blocks(gemm_outputs(shape));
  if (blocks >= traits.processors || shape.panels == 1) return {};
  const uint32_t rows = std::min(shape.max_rows, max_split_k_rows);
  const uint32_t tiles =
      std::min(2 * traits.processors, divide_up(rows, least_gemm_items) * blocks);
  return {2 * tiles, product_of(tiles, least_gemm_items, segments_of(shape.panels),
                                gemm_shape(shape).outputs(), sizeof(float))};
}

}  // namespace tenon::gpu
