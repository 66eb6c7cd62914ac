// The definition of the ops with recurrent state.

#include <algorithm>
#include <cmath>

#include "kernels.hpp"
#include "recurrent_pool.hpp"

namespace tenon::reference {
namespace {

/// A kernel for a state of independent parts of `size` numbers. It takes each part of each sequence
/// through the rows in order, by `advance(call, row, part, state)`.
template <class Advance>
KernelPointer recurrence(const tenon_node& node, uint32_t size, uint32_t threads, Advance advance) {
  auto* pool = &plugin::from_handle<RecurrentPool>(node.pool);
  const auto parts = static_cast<uint32_t>(RecurrentPool::page_floats(*node.pool_desc) / size);
  return kernel_with<float>(size, threads, [=](const Call& call, float* state) {
    const tenon_step& step = call.step;
    for (uint32_t sequence = 0; sequence < step.sequence_count; ++sequence) {
      const uint32_t source = step.resume_pages[sequence];
      for (const uint32_t part : call.share(parts)) {
        std::fill_n(state, size, 0.0F);
        if (source != TENON_NO_PAGE) std::copy_n(pool->page(source) + part * size, size, state);
        for (auto row = step.row_offsets[sequence]; row < step.row_offsets[sequence + 1]; ++row) {
          advance(call, row, part, state);
          const uint32_t target = plugin::page_to_save(step, pool->group, sequence, row);
          if (target != TENON_NO_PAGE) std::copy_n(state, size, pool->page(target) + part * size);
        }
      }
    }
  });
}

/// Adds one value to an online softmax: its largest gate, sum of exponentials and weighted sum.
void pool_value(float* softmax, double gate, double value) {
  const bool is_empty = softmax[1] == 0;
  const auto largest = static_cast<float>(is_empty ? gate : std::max<double>(softmax[0], gate));
  const double earlier = is_empty ? 0 : std::exp(double{softmax[0]} - largest);
  const double weight = std::exp(gate - largest);
  softmax[0] = largest;
  softmax[1] = static_cast<float>(softmax[1] * earlier + weight);
  softmax[2] = static_cast<float>(softmax[2] * earlier + weight * value);
}

}  // namespace

// x: [rows, columns], filter: [taps, columns], bias: [columns] -> y: [rows, columns]
// A part is a column, and its state is its latest inputs, oldest first: [taps - 1].
KernelPointer causal_conv1d(const tenon_node& node, const tenon_limits& /*limits*/,
                            uint32_t threads) {
  const uint32_t past = attributes_of<tenon_causal_conv1d_attributes>(node).taps - 1;
  const uint32_t columns = node.inputs[0].columns;
  const float* filter = vector_of(node, 0);
  const float* bias = vector_of(node, 1);
  const auto advance = [=](const Call& call, uint32_t row, uint32_t i, float* latest) {
    const float x = call.inputs[0][row][i];
    double sum = bias != nullptr ? bias[i] : 0;
    for (uint32_t tap = 0; tap <= past; ++tap) {
      sum += double{filter[tap * columns + i]} * (tap < past ? latest[tap] : x);
    }
    call.outputs[0][row][i] = static_cast<float>(sum);
    std::shift_left(latest, latest + past, 1);
    latest[past - 1] = x;
  };
  return recurrence(node, past, threads, advance);
}

// queries and keys: [rows, key_heads * key_dim], values: [rows, heads * value_dim],
// a and b: [rows, heads], rate and bias: [heads] -> y: [rows, heads * value_dim]
// A part is a value head, and its state is the transpose of S: [value_dim, key_dim].
KernelPointer gated_delta(const tenon_node& node, const tenon_limits& /*limits*/,
                          uint32_t threads) {
  const auto op = attributes_of<tenon_gated_delta_attributes>(node);
  const float* rate = vector_of(node, 0);
  const float* bias = vector_of(node, 1);
  const uint32_t heads = node.pool_desc->heads;
  const uint32_t key_dim = node.inputs[1].columns / op.key_heads;
  const uint32_t value_dim = node.inputs[2].columns / heads;
  const auto advance = [=](const Call& call, uint32_t row, uint32_t head, float* state) {
    const uint32_t key_head =
        op.head_order == TENON_HEADS_TILED ? head % op.key_heads : head / (heads / op.key_heads);
    const float* q = call.inputs[0][row] + key_head * key_dim;
    const float* k = call.inputs[1][row] + key_head * key_dim;
    const float* v = call.inputs[2][row] + head * value_dim;
    const double a = call.inputs[3][row][head];
    const double decay = std::exp(rate[head] * softplus(a + bias[head]));
    const double beta = sigmoid(call.inputs[4][row][head]);
    float* y = call.outputs[0][row] + head * value_dim;
    for (uint32_t j = 0; j < value_dim; ++j) {
      float* s = state + j * key_dim;
      const double delta = beta * (v[j] - decay * dot(s, k, key_dim));
      for (uint32_t i = 0; i < key_dim; ++i) s[i] = static_cast<float>(decay * s[i] + k[i] * delta);
      y[j] = static_cast<float>(dot(s, q, key_dim));
    }
  };
  return recurrence(node, key_dim * value_dim, threads, advance);
}

// x: [rows, heads * head_dim], B and C: [rows, groups * state_dim], dt: [rows, heads],
// rate, bias and skip: [heads] -> y: [rows, heads * head_dim]
// A part is a head, and its state is the transpose of S: [head_dim, state_dim].
KernelPointer selective_scan(const tenon_node& node, const tenon_limits& /*limits*/,
                             uint32_t threads) {
  const uint32_t groups = attributes_of<tenon_selective_scan_attributes>(node).groups;
  const float* rate = vector_of(node, 0);
  const float* bias = vector_of(node, 1);
  const float* skip = vector_of(node, 2);
  const uint32_t heads = node.pool_desc->heads;
  const uint32_t head_dim = node.inputs[0].columns / heads;
  const uint32_t state_dim = node.inputs[1].columns / groups;
  const auto advance = [=](const Call& call, uint32_t row, uint32_t head, float* state) {
    const uint32_t group = head / (heads / groups);
    const float* x = call.inputs[0][row] + head * head_dim;
    const float* b = call.inputs[1][row] + group * state_dim;
    const float* c = call.inputs[2][row] + group * state_dim;
    const double step = softplus(double{call.inputs[3][row][head]} + bias[head]);
    const double decay = std::exp(rate[head] * step);
    float* y = call.outputs[0][row] + head * head_dim;
    for (uint32_t j = 0; j < head_dim; ++j) {
      float* s = state + j * state_dim;
      for (uint32_t i = 0; i < state_dim; ++i)
        s[i] = static_cast<float>(decay * s[i] + b[i] * step * x[j]);
      y[j] = static_cast<float>(dot(s, c, state_dim) + double{skip[head]} * x[j]);
    }
  };
  return recurrence(node, head_dim * state_dim, threads, advance);
}

// values and gates: [rows, halves * columns], bias: [stride, halves * columns] -> y: [rows,
// columns] A part is a column of y, and its state is an online softmax for each half: [halves, 3].
KernelPointer compress(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t threads) {
  const auto op = attributes_of<tenon_compress_attributes>(node);
  const float* bias = vector_of(node, 0);
  const uint32_t columns = node.outputs[0].columns;
  const uint32_t halves = 1 + op.overlaps;
  const auto advance = [=](const Call& call, uint32_t row, uint32_t column, float* state) {
    const uint32_t phase = call.step.positions[row] % op.stride;
    float* current = state + 3 * op.overlaps;
    if (phase == 0) {
      std::shift_right(state, state + 3 * halves, 3);
      std::fill_n(state, 3, 0.0F);
    }
    for (uint32_t half = 0; half < halves; ++half) {
      const uint32_t i = half * columns + column;
      const double gate = double{call.inputs[1][row][i]} + bias[phase * halves * columns + i];
      pool_value(state + 3 * half, gate, call.inputs[0][row][i]);
    }
    call.outputs[0][row][column] = current[2] / current[1];
  };
  return recurrence(node, 3 * halves, threads, advance);
}

}  // namespace tenon::reference
