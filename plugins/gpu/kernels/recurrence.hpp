// The ops with recurrent state. A thread keeps its part of a sequence's state in registers, and
// goes through the rows in order.
#pragma once

#include "kernels/block.hpp"
#include "kernels/math.hpp"

namespace tenon {
namespace gpu {

/// One sequence's rows, and its pages.
struct Recurrence {
  TENON_DEVICE Recurrence(Step of_step, Pages in_pages, uint32_t index)
      : step(of_step),
        pages(in_pages),
        sequence(index),
        first(step.of_sequence(index, sequence_first_row)),
        end(step.of_sequence(index, sequence_end_row)),
        first_position(step.of_row(first, row_position)) {}

  /// The state to start from. If it is absent, the state is zeros.
  TENON_DEVICE Pointer<float> source() const {
    return {pages.of(step.of_sequence(sequence, sequence_resume_page))};
  }

  /// Where the state after a row must go, if anywhere.
  TENON_DEVICE Pointer<float> target(uint32_t row) const {
    const uint32_t position = first_position + (row - first);
    const bool is_saved = row + 1 == end || (position + 1) % page_tokens == 0;
    return {is_saved ? pages.at(step, sequence, position) : 0};
  }

  Step step;
  Pages pages;
  uint32_t sequence;
  uint32_t first;
  uint32_t end;
  uint32_t first_position;
};

/// The state is [taps - 1, columns], the latest row first.
TENON_DEVICE void run(Convolution a, ThreadIndex tid,
                      TENON_SHARED Shared<Convolution>& /*shared*/) {
  const uint32_t column = tid.across();
  const uint32_t columns = a.y.columns;
  if (tid.x >= a.step.sequence_count() || column >= columns) return;
  const Recurrence rows(a.step, a.pages, tid.x);
  const Pointer<float> source = rows.source();

  // The latest inputs and their taps, newest first. Entries from `a.taps` on stay out of the sum.
  float inputs[max_taps] = {};
  float filter[max_taps] = {};
  TENON_UNROLL for (uint32_t age = 0; age < max_taps; ++age) {
    if (age < a.taps) filter[age] = a.filter[(a.taps - 1 - age) * columns + column];
    if (age + 1 < a.taps && source.exists()) inputs[age] = source[age * columns + column];
  }
  for (uint32_t row = rows.first; row < rows.end; ++row) {
    TENON_UNROLL for (uint32_t age = max_taps - 1; age > 0; --age) inputs[age] = inputs[age - 1];
    inputs[0] = a.x[row][column];
    const Pointer<float> target = rows.target(row);
    float sum = a.bias.exists() ? a.bias[column] : 0.0F;
    TENON_UNROLL for (uint32_t age = 0; age < max_taps; ++age) {
      if (age < a.taps) sum = fma(filter[age], inputs[age], sum);
      if (age + 1 < a.taps && target.exists()) target[age * columns + column] = inputs[age];
    }
    a.y[row][column] = sum;
  }
}

TENON_CONSTANT uint32_t delta_depth = max_key_dim / delta_lanes;

/// A thread's share of one column of a state that is [columns, rows]. Threads past the last column
/// must still join the warp shuffles, and add zeros.
struct StateColumn {
  TENON_DEVICE StateColumn(ThreadIndex tid, uint32_t columns, uint32_t rows, Pointer<float> source)
      : lane(tid.index % delta_lanes),
        is_spare(tid.across() / delta_lanes >= columns),
        column(is_spare ? 0 : tid.across() / delta_lanes),
        depth(is_spare || lane >= rows ? 0 : divide_up(rows - lane, delta_lanes)),
        in_state(uint64_t(column) * rows + lane) {
    TENON_UNROLL for (uint32_t i = 0; i < delta_depth; ++i) {
      state[i] = i < depth && source.exists() ? source[in_state + i * delta_lanes] : 0.0F;
    }
  }

  /// Decays the column and adds `key * value` to it. Returns its product with `query`.
  TENON_DEVICE float advance(float decay, Pointer<float> key, float value, Pointer<float> query,
                             Pointer<float> target) {
    float y = 0;
    TENON_UNROLL for (uint32_t i = 0; i < delta_depth; ++i) {
      if (i >= depth) continue;
      state[i] = fma(key[lane + i * delta_lanes], value, decay * state[i]);
      y = fma(state[i], query[lane + i * delta_lanes], y);
      if (target.exists()) target[in_state + i * delta_lanes] = state[i];
    }
    return sum_of_lanes<delta_lanes>(y);
  }

  TENON_DEVICE bool writes_result() const { return lane == 0 && !is_spare; }

  uint32_t lane;
  bool is_spare;
  uint32_t column;
  uint32_t depth;
  uint64_t in_state;
  float state[delta_depth];
};

TENON_DEVICE void run(GatedDelta a, ThreadIndex tid, TENON_SHARED Shared<GatedDelta>& /*shared*/) {
  if (tid.x >= a.step.sequence_count()) return;
  const Recurrence rows(a.step, a.pages, tid.x);
  const uint32_t heads = a.a.columns;
  const uint32_t key_dim = a.keys.columns / a.op.key_heads;
  StateColumn own(tid, a.y.columns, key_dim, rows.source());
  const uint32_t head = own.column / (a.y.columns / heads);
  const uint32_t key_head = a.op.head_order == TENON_HEADS_TILED ? head % a.op.key_heads
                                                                 : head / (heads / a.op.key_heads);
  for (uint32_t row = rows.first; row < rows.end; ++row) {
    const Pointer<float> key = a.keys[row] + key_head * key_dim;
    const float decay = exp(a.rate[head] * softplus(a.a[row][head] + a.bias[head]));
    float by_key = 0;
    TENON_UNROLL for (uint32_t i = 0; i < delta_depth; ++i) {
      if (i < own.depth) by_key = fma(own.state[i], key[own.lane + i * delta_lanes], by_key);
    }
    by_key = sum_of_lanes<delta_lanes>(by_key);
    const float delta = sigmoid(a.b[row][head]) * fma(-decay, by_key, a.values[row][own.column]);
    const float y =
        own.advance(decay, key, delta, a.queries[row] + key_head * key_dim, rows.target(row));
    if (own.writes_result()) a.y[row][own.column] = y;
  }
}

TENON_DEVICE void run(SelectiveScan a, ThreadIndex tid,
                      TENON_SHARED Shared<SelectiveScan>& /*shared*/) {
  if (tid.x >= a.step.sequence_count()) return;
  const Recurrence rows(a.step, a.pages, tid.x);
  const uint32_t heads = a.dt.columns;
  const uint32_t state_dim = a.b.columns / a.groups;
  StateColumn own(tid, a.y.columns, state_dim, rows.source());
  const uint32_t head = own.column / (a.y.columns / heads);
  const uint32_t in_groups = head / (heads / a.groups) * state_dim;
  for (uint32_t row = rows.first; row < rows.end; ++row) {
    const float step = softplus(a.dt[row][head] + a.bias[head]);
    const float x = a.x[row][own.column];
    const float y = own.advance(exp(a.rate[head] * step), a.b[row] + in_groups, step * x,
                                a.c[row] + in_groups, rows.target(row));
    if (own.writes_result()) a.y[row][own.column] = fma(a.skip[head], x, y);
  }
}

}  // namespace gpu
}  // namespace tenon
