// The elementwise kernels, whose threads do not cooperate: embedding, arithmetic and RoPE.
#pragma once

#include "kernels/block.hpp"
#include "kernels/math.hpp"
#include "kernels/panel.hpp"

namespace tenon {
namespace gpu {

TENON_DEVICE void store_entry(Embed a, uint32_t row, uint32_t column, float value) {
  if (column < a.y.columns)
    a.y[row][a.table.order.exists() ? a.table.order[column] : column] = value;
}

TENON_DEVICE void run(Embed a, ThreadIndex tid, TENON_SHARED Shared<Embed>& /*shared*/) {
  const uint32_t row = tid.x;
  const uint32_t first = 8 * tid.across();
  if (row >= a.step.row_count() || first >= a.y.columns) return;
  const Layout layout = layout_of(a.format);
  const auto panel = panel_of(layout, a.table, divide_up(a.y.columns, panel_columns),
                              a.step.of_row(row, a.index_field), first / panel_columns);
  const uint32_t column = first % panel_columns;
  if (!is_integer(layout)) {
    const EightWeights weights = panel.eight(column);
    TENON_UNROLL for (uint32_t i = 0; i < 8; ++i) store_entry(a, row, first + i, weights.values[i]);
    return;
  }
  const uint32_t low = panel.quad(column / run_columns, column % run_columns / 4);
  const uint32_t high = panel.quad(column / run_columns, column % run_columns / 4 + 1);
  const Scale scale = panel.scale(column);
  TENON_UNROLL for (uint32_t i = 0; i < 8; ++i) {
    const float level = float(signed_byte_of(i < 4 ? low : high, i % 4));
    store_entry(a, row, first + i,
                layout.scales == Scales::floats ? scale.factor * (level - scale.zero)
                                                : scale.factor * level - scale.minimum);
  }
}

TENON_DEVICE void run(SelectRows a, ThreadIndex tid, TENON_SHARED Shared<SelectRows>& /*shared*/) {
  const uint32_t i = tid.across();
  if (tid.x >= a.step.row_count() || i >= a.y.columns) return;
  a.y[tid.x][i] = a.x[a.step.step_row(tid.x)][i];
}

TENON_DEVICE void run(Arithmetic a, ThreadIndex tid, TENON_SHARED Shared<Arithmetic>& /*shared*/) {
  const uint32_t i = tid.across();
  if (tid.x >= a.step.row_count() || i >= a.y.columns) return;
  const float left = a.a[tid.x][i];
  if (a.operation >= Operation::take_supplied && a.step.of_row(tid.x, row_supplied) == 0) {
    a.y[tid.x][i] = left;
    return;
  }
  const float right = a.b[tid.x][a.b.columns == a.y.columns ? i : i / (a.y.columns / a.b.columns)];
  a.y[tid.x][i] = a.operation == Operation::take_supplied ? right
                  : a.operation == Operation::multiply    ? left * right
                                                          : left + right;
}

TENON_DEVICE void run(CopyRuns a, ThreadIndex tid, TENON_SHARED Shared<CopyRuns>& /*shared*/) {
  const uint32_t i = tid.across();
  if (tid.x >= a.step.row_count() || i >= a.x.columns) return;
  a.y[tid.x][i / a.width * a.y_width + i % a.width] = a.x[tid.x][i];
}

TENON_DEVICE Rotation rotation_of(Rotations by, Step step, uint32_t row, uint32_t pair) {
  const uint32_t field =
      by.axes.exists() ? row_coordinates + uint32_t(by.axes[pair]) : uint32_t(row_position);
  return rotation_by(float(step.of_row(row, field)) * by.frequencies[pair]);
}

/// The two columns of a head that one frequency rotates.
struct RotatedPair {
  TENON_DEVICE RotatedPair(tenon_rope_attributes op, uint32_t pairs, uint32_t index)
      : first(op.pairing == TENON_ROPE_ADJACENT ? 2 * index : index),
        second(first + (op.pairing == TENON_ROPE_ADJACENT ? 1 : pairs)),
        scale(op.scale) {}

  TENON_DEVICE float turn_first(float a, float b, Rotation by) const {
    return scale * fma(a, by.cosine, -b * by.sine);
  }
  TENON_DEVICE float turn_second(float a, float b, Rotation by) const {
    return scale * fma(b, by.cosine, a * by.sine);
  }

  uint32_t first;
  uint32_t second;
  float scale;
};

TENON_DEVICE void run(Rope a, ThreadIndex tid, TENON_SHARED Shared<Rope>& /*shared*/) {
  const uint32_t pairs = a.by.pairs;
  const uint32_t slots = a.by.op.head_dim - pairs;
  const uint32_t start = tid.across() / slots * a.by.op.head_dim;
  const uint32_t slot = tid.across() % slots;
  if (tid.x >= a.step.row_count() || start >= a.y.columns) return;
  const Pointer<float> x = a.x[tid.x] + start;
  const Pointer<float> y = a.y[tid.x] + start;
  if (slot >= pairs) {
    y[pairs + slot] = x[pairs + slot];
    return;
  }
  const RotatedPair pair(a.by.op, pairs, slot);
  const Rotation rotation = rotation_of(a.by, a.step, tid.x, slot);
  const float first = x[pair.first];
  const float second = x[pair.second];
  y[pair.first] = pair.turn_first(first, second, rotation);
  y[pair.second] = pair.turn_second(first, second, rotation);
}

TENON_DEVICE void run(ReadMemory a, ThreadIndex tid, TENON_SHARED Shared<ReadMemory>& /*shared*/) {
  const Pointer<Chunk> own = Pointer<Chunk>{a.address} +
                             (uint64_t(tid.x) * chunks_per_reader * matmul_threads + tid.index);
  uint32_t mixed = 0;
  TENON_UNROLL for (uint32_t i = 0; i < chunks_per_reader; ++i) {
    const Chunk chunk = own[i * matmul_threads];
    mixed += chunk.x + chunk.y + chunk.z + chunk.w;
  }
  // This is almost never true, but it keeps the compiler from removing the loads.
  if (mixed == 0x7e404e57) a.sink[0] = mixed;
}

}  // namespace gpu
}  // namespace tenon
