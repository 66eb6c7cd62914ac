// The GEMV: a matmul for one row at a time, as in decode. A thread takes one row of one panel, to
// keep as many loads in flight as it can.
#pragma once

#include "kernels/gating.hpp"
#include "kernels/items.hpp"
#include "kernels/panel.hpp"
#include "kernels/rounding.hpp"

namespace tenon {
namespace gpu {

template <>
struct Shared<GemvInt8> {
  float sums[max_panels][strip_rows];
};
template <>
struct Shared<GemvF32> {
  float sums[max_panels][strip_rows];
};

/// Adds one group to a panel's sum. `inputs` is the sum of the activations.
TENON_DEVICE float add_group(float sum, Layout layout, Scale weights, int32_t dot,
                             float input_scale, float inputs) {
  sum = fma(float(dot) * weights.factor, input_scale, sum);
  return layout.has_minimums ? fma(-weights.minimum, inputs, sum) : sum;
}

/// Adds one run to a panel's sum.
template <class AnyLayout>
TENON_DEVICE float add_run(float sum, AnyLayout layout, Panel<AnyLayout, Stored> panel,
                           uint32_t index, InputRun inputs) {
  const Run weights = panel.run(index);
  const bool is_whole = layout.group == run_columns;
  int32_t dot = 0;
  TENON_UNROLL for (uint32_t part = 0; part < 2; ++part) {
    const Chunk quads = inputs.codes(part);
    TENON_UNROLL for (uint32_t q = 0; q < 4; ++q) {
      dot = dot4(weights.quads[4 * part + q], word_of(quads, q), dot);
    }
    if (is_whole && part == 0) continue;
    sum = add_group(sum, layout, panel.scale(index * run_columns + part * 16), dot, inputs.scale(),
                    inputs.sum(layout, part));
    dot = 0;
  }
  return sum;
}

template <class AnyLayout>
TENON_DEVICE float integer_sum(AnyLayout layout, DeviceMatrix matrix, Rounded x, uint32_t input,
                               uint32_t row, uint32_t index) {
  const auto panel = panel_of(layout, matrix, x.panels, row, index);
  float sum = 0;
  // The runs whose loads fit in the registers at once.
  const uint32_t together = layout.scales == Scales::lattice                      ? 1
                            : layout.low_bits == 8 || layout.group != run_columns ? 2
                                                                                  : 4;
  TENON_ROLLED for (uint32_t first = 0; first < panel_runs; first += together) {
    TENON_UNROLL for (uint32_t i = 0; i < together; ++i) {
      sum = add_run(sum, layout, panel, first + i,
                    InputRun(x, input, index * panel_runs + first + i));
    }
  }
  return sum;
}

TENON_DEVICE float add_eight(float sum, EightWeights weights, Four low, Four high) {
  TENON_UNROLL for (uint32_t i = 0; i < 8; ++i) {
    sum = fma(weights.values[i], i < 4 ? low.values[i % 4] : high.values[i % 4], sum);
  }
  return sum;
}

template <class AnyLayout>
TENON_DEVICE float float_sum(AnyLayout layout, DeviceMatrix matrix, Rows x, uint32_t input,
                             uint32_t row, uint32_t index) {
  const auto panel = panel_of(layout, matrix, divide_up(x.columns, panel_columns), row, index);
  const Pointer<float> inputs = x[input] + index * panel_columns;
  const uint32_t count = smaller(x.columns - index * panel_columns, panel_columns);
  float sum = 0;
  // Whole and aligned runs need no branch between their loads, so those are in flight together.
  const uint32_t whole = inputs.address % chunk_bytes == 0 ? count - count % run_columns : 0;
  TENON_ROLLED for (uint32_t first = 0; first < whole; first += run_columns) {
    const Pointer<Chunk> chunks{(inputs + first).address};
    TENON_UNROLL for (uint32_t at = 0; at < run_columns; at += 8) {
      sum = add_eight(sum, panel.eight(first + at), four_of(chunks[at / 4]),
                      four_of(chunks[at / 4 + 1]));
    }
  }
  TENON_ROLLED for (uint32_t first = whole; first < count; first += 8) {
    sum = add_eight(sum, panel.eight(first), load_four(inputs, first, count),
                    load_four(inputs, first + 4, count));
  }
  return sum;
}

// Each format gets a copy of the loop with its layout as a constant.
#define TENON_CASE(name, ...) \
  case Format::name: return TENON_SUM(FixedLayout<Format::name>{});

TENON_DEVICE float panel_sum(GemvInt8 a, Format format, DeviceMatrix matrix, uint32_t input,
                             uint32_t row, uint32_t index) {
#define TENON_SUM(layout) integer_sum(layout, matrix, a.matmul.rounded, input, row, index)
  switch (format) {
    TENON_INTEGER_FORMATS(TENON_CASE)
    default: return 0;
  }
#undef TENON_SUM
}

TENON_DEVICE float panel_sum(GemvF32 a, Format format, DeviceMatrix matrix, uint32_t input,
                             uint32_t row, uint32_t index) {
#define TENON_SUM(layout) float_sum(layout, matrix, a.matmul.x, input, row, index)
  switch (format) {
    TENON_FLOAT_FORMATS(TENON_CASE)
    default: return 0;
  }
#undef TENON_SUM
}

#undef TENON_CASE

/// One row's total, from the sums of its panels.
template <class Kernel>
TENON_DEVICE float add_panels(TENON_SHARED const Shared<Kernel>& shared, uint32_t strip,
                              uint32_t lane, uint32_t panels) {
  float total = 0;
  for (uint32_t segment = 0; segment < segments_of(panels); ++segment) {
    float sum = 0;
    const uint32_t end = first_panel_of(segment + 1, panels);
    for (uint32_t i = first_panel_of(segment, panels); i < end; ++i) {
      sum += shared.sums[strip * panels + i][lane];
    }
    total += sum;
  }
  return total;
}

template <class Kernel>
TENON_DEVICE void gemv(Kernel a, ThreadIndex tid, TENON_SHARED Shared<Kernel>& shared) {
  const ItemTile items(a.matmul, tid.x);
  if (items.count == 0) return;
  const uint32_t item = items.first;
  const Target target = target_of(a.matmul, tid.y);
  const bool is_gated = a.matmul.is_gated != 0;
  const uint32_t block_strips = a.matmul.block_outputs / strip_rows;
  const uint32_t first_strip = (tid.y - target.first_block) * block_strips;
  const uint32_t last_strip = (target.y.columns - 1) / strip_rows;
  // A gated block has the gate projection's strips, and then the up projection's.
  const uint32_t strips =
      is_gated ? 2 * block_strips : smaller(last_strip + 1 - first_strip, block_strips);
  const uint32_t lane = tid.index % strip_rows;
  const uint32_t slot = tid.index / strip_rows;

  const uint32_t panels = divide_up(a.matmul.x.columns, panel_columns);
  for (uint32_t i = slot; i < strips * panels; i += matmul_threads / strip_rows) {
    const bool is_up = i >= block_strips * panels;
    const uint32_t strip =
        smaller(first_strip + i / panels - (is_up ? block_strips : 0), last_strip);
    const DeviceMatrix matrix =
        matrix_of(is_up ? a.matmul.second.matrices : target.matrices, items.expert);
    shared.sums[i][lane] = panel_sum(a, target.format, matrix, item / a.matmul.items_per_input,
                                     strip * strip_rows + lane, i % panels);
  }
  barrier();
  const float total = slot < strips ? add_panels(shared, slot, lane, panels) : 0;
  if (!is_gated) {
    if (slot >= strips) return;
    return store_output(target, matrix_of(target.matrices, items.expert), item,
                        (first_strip + slot) * strip_rows + lane, total);
  }

  if (slot < strips) shared.sums[slot * panels][lane] = total;
  barrier();
  const uint32_t column = 4 * tid.index % a.matmul.block_outputs;
  Four gate;
  Four up;
  TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
    const uint32_t strip = column / strip_rows;
    gate.values[i] = shared.sums[strip * panels][column % strip_rows + i];
    up.values[i] = shared.sums[(block_strips + strip) * panels][column % strip_rows + i];
  }
  store_gated(a.matmul, items.expert, item, first_strip * strip_rows + column, gate, up,
              column == 4 * tid.index);
}

TENON_DEVICE void run(GemvInt8 a, ThreadIndex tid, TENON_SHARED Shared<GemvInt8>& shared) {
  gemv(a, tid, shared);
}
TENON_DEVICE void run(GemvF32 a, ThreadIndex tid, TENON_SHARED Shared<GemvF32>& shared) {
  gemv(a, tid, shared);
}

}  // namespace gpu
}  // namespace tenon
