// A matmul's thread block: which strips and items it has, and the epilogue that stores them.
#pragma once

#include "kernels/items.hpp"
#include "kernels/panel.hpp"
#include "kernels/rounding.hpp"
#include "mma/block.hpp"

namespace tenon::gpu {

struct Strip {
  DeviceMatrix matrix;
  uint64_t address;
  uint32_t panel_bytes;

  TENON_DEVICE uint64_t panel(uint32_t index) const { return address + index * panel_bytes; }
};

/// The usual function has a path of its own, on which the four overlap.
TENON_DEVICE Four activate(tenon_activation_attributes op, Four x, Four factor) {
  if (op.function == TENON_ACTIVATION_SILU) {
    TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
      x.values[i] = activate({TENON_ACTIVATION_SILU, 0, 0}, x.values[i], factor.values[i]);
    }
    return x;
  }
  TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
    x.values[i] = activate(op, x.values[i], factor.values[i]);
  }
  return x;
}

class MatmulBlock {
 public:
  /// A tile of an MoE layer is known only once the router has run.
  TENON_DEVICE static ItemTile items_of(const MmaMatmul& a, ThreadIndex tid) {
    if (a.matmul.items.top_k_ids.exists()) await_inputs();
    return {a.matmul, tid.x};
  }

  TENON_DEVICE MatmulBlock(const MmaMatmul& a, ItemTile own, ThreadIndex tid)
      : items(own),
        panels(a.matmul.rounded.panels),
        target(target_of(a.matmul, tid.y)),
        first_output((tid.y - target.first_block) * a.matmul.block_outputs),
        a_(a) {}

  /// The same block, worked out again, so that the epilogue holds no registers during the product.
  TENON_DEVICE static MatmulBlock anew(const MmaMatmul& a, ThreadIndex tid) {
    pin(tid.x);
    pin(tid.y);
    return {a, {a.matmul, tid.x}, tid};
  }

  /// The block's strips are numbered from 0: those of its target, and then those of the gated one.
  TENON_DEVICE uint32_t strips() const { return own_strips() << a_.matmul.is_gated; }

  /// One that is past the end of the matrix repeats the last.
  TENON_DEVICE Strip strip(Layout layout, uint32_t index) const {
    const bool is_second = index >= own_strips();
    const DeviceMatrix matrix = matrix_at(is_second);
    const uint32_t in_matrix =
        smaller(first_output / strip_rows + index - (is_second ? own_strips() : 0),
                (target.y.columns - 1) / strip_rows);
    return {matrix, panel_address(layout, matrix, panels, in_matrix, 0),
            panel_bytes(layout, uint32_t(matrix.spans))};
  }

  /// The row of activations of one of the tile's items.
  TENON_DEVICE uint32_t input(uint32_t index) const {
    const uint32_t item = items.item(index);
    return a_.matmul.items_per_input == 1 ? item : item / a_.matmul.items_per_input;
  }

  /// Stores the results, with their bias and activation. `sums(index, column)` gives four of one
  /// item, by their column among the block's strips.
  template <class Sums>
  TENON_DEVICE void finish(ThreadIndex tid, uint32_t threads, const Sums& sums) const {
    const uint32_t quads = a_.matmul.block_outputs / 4;  // A power of two.
    const uint32_t column = (tid.index & (quads - 1)) * 4;
    const uint32_t output = first_output + column;
    const uint32_t end = target.y.columns;
    const Four bias = bias_at(false, output);
    const uint32_t stride = threads / quads;
    if (a_.matmul.is_gated == 0) {
      for (uint32_t index = tid.index / quads; index < items.count; index += stride) {
        store_four(target.y[items.item(index)], output, end, sums(index, column) + bias);
      }
      return;
    }
    const Four second_bias = bias_at(true, output);
    const uint32_t in_warp = tid.lane() / quads;
    for (uint32_t index = tid.index / quads; index - in_warp < items.count; index += stride) {
      const uint32_t own = smaller(index, items.count - 1);
      Four x = sums(own, column) + bias;
      const Four factor = sums(own, a_.matmul.block_outputs + column) + second_bias;
      x = activate(a_.matmul.activation, x, factor);
      TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
        if (output + i >= end) x.values[i] = 0;
      }
      store_result(a_.matmul.hidden, items.item(own), output, end, x, index < items.count);
    }
  }

  const ItemTile items;
  const uint32_t panels;
  const Target target;
  const uint32_t first_output;

 private:
  TENON_DEVICE uint32_t own_strips() const {
    return divide_up(a_.matmul.block_outputs, strip_rows);
  }
  TENON_DEVICE DeviceMatrix matrix_at(bool is_second) const {
    return matrix_of(is_second ? a_.matmul.second.matrices : target.matrices, items.expert);
  }
  TENON_DEVICE Four bias_at(bool is_second, uint32_t output) const {
    const Pointer<float> bias = matrix_at(is_second).bias;
    return load_four(bias, output, bias.exists() ? target.y.columns : 0);
  }

  const MmaMatmul& a_;
};

}  // namespace tenon::gpu
