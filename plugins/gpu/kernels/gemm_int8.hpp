// The int8 GEMM: a matmul of quantized weights and many rows. A thread block unpacks four runs of
// 64 matrix rows into shared memory, and multiplies them by 64 items: on AMD's matrix cores, or by
// dot4. Integer sums are exact, so both give the GEMV's bits.
#pragma once

#include "kernels/gemm.hpp"
#include "kernels/gemv.hpp"
#include "kernels/panel.hpp"

namespace tenon {
namespace gpu {

TENON_CONSTANT uint32_t stage_runs = matmul_threads / tile_size;

template <>
struct alignas(chunk_bytes) Shared<GemmInt8> {
  // By staged_at().
  uint32_t weights[stage_runs * run_quads * tile_size];
  uint32_t inputs[stage_runs * run_quads * tile_size];

  // By half of a run.
  float factors[2 * stage_runs][tile_size];
  float minimums[2 * stage_runs][tile_size];
  float input_sums[2 * stage_runs][tile_size];
  float input_scales[stage_runs][tile_size];
};

TENON_DEVICE void put_sum(TENON_SHARED Shared<GemmInt8>& shared, Cell cell, float sum) {
  TENON_SHARED uint32_t* half_tile = cell.output < gated_outputs ? shared.weights : shared.inputs;
  half_tile[cell.output % gated_outputs * tile_size + cell.item] = bits_of(sum);
}
TENON_DEVICE float sum_at(TENON_SHARED const Shared<GemmInt8>& shared, Cell cell) {
  const uint32_t at = cell.output % gated_outputs * tile_size + cell.item;
  return float_of(cell.output < gated_outputs ? shared.weights[at] : shared.inputs[at]);
}

/// Rows are interleaved by pairs of quads. Neighbouring lanes have neighbouring rows, so they load
/// and store consecutive words, with no bank conflict.
TENON_DEVICE uint32_t staged_at(uint32_t row, uint32_t quad) {
  return (quad / 2 * tile_size + row) * 2 + quad % 2;
}

/// One row's staged quads, from an even one on.
struct StagedQuads {
  TENON_SHARED const uint32_t* first;

  TENON_DEVICE uint32_t operator[](uint32_t quad) const { return first[staged_at(0, quad)]; }
};

/// A fragment is 16 outputs by 16 items. Each of its lanes has several outputs of one item.
TENON_CONSTANT uint32_t fragment_size = 16;
TENON_CONSTANT uint32_t max_lane_results = 8;

#ifndef TENON_MATRIX_CORES
TENON_DEVICE uint32_t fragment_lanes() { return 64; }
TENON_DEVICE uint32_t fragment_row(uint32_t lane, uint32_t result) {
  return lane / fragment_size * 4 + result;
}
#endif

TENON_DEVICE uint32_t lane_results() { return fragment_size * fragment_size / fragment_lanes(); }

/// One of a thread's fragments, which all have the same outputs. Their items ascend, and alternate
/// with those of other waves, so that a tile with few items still spreads its work.
struct Fragment {
  TENON_DEVICE Fragment(ThreadIndex tid, uint32_t index) : lane(tid.index % fragment_lanes()) {
    const uint32_t across = tile_size / fragment_size;
    const uint32_t down = matmul_threads / fragment_lanes() / across;
    const uint32_t wave = tid.index / fragment_lanes();
    first_output = wave % across * fragment_size;
    first_item = (index * down + wave / across % down) * fragment_size;
  }

  TENON_DEVICE Cell cell(uint32_t result) const {
    return {first_item + lane % fragment_size, first_output + fragment_row(lane, result)};
  }

  uint32_t lane;
  uint32_t first_output;
  uint32_t first_item;
};

TENON_DEVICE Cell cell_of(GemmInt8 /*a*/, ThreadIndex tid, uint32_t index) {
  return Fragment(tid, index / lane_results()).cell(index % lane_results());
}

/// A lane's dot products over `Halves` halves of a run, from `quad` on.
template <uint32_t Halves>
TENON_DEVICE void multiply_group(TENON_SHARED const Shared<GemmInt8>& shared, Fragment f,
                                 uint32_t quad, TENON_LOCAL int32_t* dots) {
  const StagedQuads inputs{&shared.inputs[staged_at(f.cell(0).item, quad)]};
#ifdef TENON_MATRIX_CORES
  if (matrix_cores != MatrixCores::none) {
    const uint32_t row = f.first_output + f.lane % fragment_size;
    const StagedQuads weights{&shared.weights[staged_at(row, quad)]};
    return multiply_fragments<Halves>(weights, inputs, f.lane, dots);
  }
#endif
  TENON_UNROLL for (uint32_t i = 0; i < lane_results(); ++i) {
    const StagedQuads weights{&shared.weights[staged_at(f.cell(i).output, quad)]};
    dots[i] = 0;
    TENON_UNROLL for (uint32_t q = 0; q < 4 * Halves; ++q) {
      dots[i] = dot4(weights[q], inputs[q], dots[i]);
    }
  }
}

struct StagedRun {
  Run levels;
  Scale scales[2];  ///< By half.
};

template <class AnyLayout>
TENON_DEVICE StagedRun decode_run(Panel<AnyLayout, Stored> panel, uint32_t run) {
  return {panel.run(run), {panel.scale(run * run_columns), panel.scale(run * run_columns + 16)}};
}

TENON_DEVICE StagedRun decode_run(Tile tile, uint32_t panels, uint32_t row, uint32_t run) {
#define TENON_CASE(name, ...)                                                              \
  case Format::name:                                                                       \
    return decode_run(                                                                     \
        panel_of(FixedLayout<Format::name>{}, tile.matrix, panels, row, run / panel_runs), \
        run % panel_runs);
  switch (tile.target.format) {
    TENON_INTEGER_FORMATS(TENON_CASE)
    default: return {};
  }
#undef TENON_CASE
}

/// Loads a tile into shared memory. Each thread loads one run of one matrix row, and one of one
/// item.
TENON_DEVICE void stage(MatmulArguments matmul, Tile tile, Layout layout, uint32_t first_run,
                        ThreadIndex tid, TENON_SHARED Shared<GemmInt8>& shared) {
  const uint32_t own = tid.index % tile_size;
  const uint32_t slot = tid.index / tile_size;
  const uint32_t index = first_run + slot;
  const Rounded x = matmul.rounded;

  const StagedRun weights = decode_run(tile, x.panels, tile.row, index);
  const uint32_t input = tile.items.item(own) / matmul.items_per_input;
  const InputRun run(x, input, index);
  shared.input_scales[slot][own] = run.scale();

  TENON_UNROLL for (uint32_t part = 0; part < 2; ++part) {
    const Chunk inputs = run.codes(part);
    TENON_UNROLL for (uint32_t q = 0; q < 4; ++q) {
      const uint32_t at = staged_at(own, slot * run_quads + 4 * part + q);
      shared.weights[at] = weights.levels.quads[4 * part + q];
      shared.inputs[at] = word_of(inputs, q);
    }
    const Scale scale = weights.scales[part];
    shared.factors[2 * slot + part][own] = scale.factor;
    shared.minimums[2 * slot + part][own] = scale.minimum;
    shared.input_sums[2 * slot + part][own] = run.sum(layout, part);
  }
}

/// Adds the staged groups, each of `Halves` halves of a run, to a thread's sums.
template <uint32_t Halves>
TENON_DEVICE Sums add_stage(Sums sums, Layout layout, uint32_t items, ThreadIndex tid,
                            TENON_SHARED const Shared<GemmInt8>& shared) {
  TENON_ROLLED for (uint32_t first = 0; first < 2 * stage_runs; first += Halves) {
    TENON_UNROLL for (uint32_t n = 0; n < thread_cells / lane_results(); ++n) {
      const Fragment f(tid, n);
      if (f.first_item >= items) break;
      int32_t dots[max_lane_results];
      multiply_group<Halves>(shared, f, 4 * first, dots);
      TENON_UNROLL for (uint32_t i = 0; i < lane_results(); ++i) {
        const Cell cell = f.cell(i);
        const Scale scale{shared.factors[first][cell.output], shared.minimums[first][cell.output],
                          0};
        TENON_LOCAL float& sum = sums.values[n * lane_results() + i];
        sum = add_group(sum, layout, scale, dots[i], shared.input_scales[first / 2][cell.item],
                        shared.input_sums[first][cell.item]);
      }
    }
  }
  return sums;
}

TENON_DEVICE Sums panel_sums(GemmInt8 a, Tile tile, uint32_t panel, ThreadIndex tid,
                             TENON_SHARED Shared<GemmInt8>& shared) {
  const Layout layout = layout_of(tile.target.format);
  Sums sums{};
  TENON_ROLLED for (uint32_t first_run = 0; first_run < panel_runs; first_run += stage_runs) {
    stage(a.matmul, tile, layout, panel * panel_runs + first_run, tid, shared);
    barrier();
    sums = layout.group == run_columns ? add_stage<2>(sums, layout, tile.items.count, tid, shared)
                                       : add_stage<1>(sums, layout, tile.items.count, tid, shared);
    barrier();
  }
  return sums;
}

TENON_DEVICE void run(GemmInt8 a, ThreadIndex tid, TENON_SHARED Shared<GemmInt8>& shared) {
  gemm(a, tid, shared);
}

}  // namespace gpu
}  // namespace tenon
