// The epilogue of the portable matmuls in a gated MLP: the activation, and the rounding that the
// down projection needs.
#pragma once

#include "kernels/items.hpp"
#include "kernels/math.hpp"
#include "kernels/rounding.hpp"

namespace tenon {
namespace gpu {

TENON_DEVICE Four with_bias(Four sums, Pointer<float> bias, uint32_t output, uint32_t end) {
  return bias.exists() ? sums + load_four(bias, output, end) : sums;
}

/// Stores f(gate) * up for four outputs of an item. Threads call it as they do store_result().
TENON_DEVICE void store_gated(MatmulArguments matmul, uint32_t expert, uint32_t item,
                              uint32_t output, Four gate, Four up, bool stores) {
  const uint32_t end = matmul.first.y.columns;
  gate = with_bias(gate, matrix_of(matmul.first.matrices, expert).bias, output, end);
  up = with_bias(up, matrix_of(matmul.second.matrices, expert).bias, output, end);
  Four hidden{};
  TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
    if (output + i < end)
      hidden.values[i] = activate(matmul.activation, gate.values[i], up.values[i]);
  }
  store_result(matmul.hidden, item, output, end, hidden, stores);
}

}  // namespace gpu
}  // namespace tenon
