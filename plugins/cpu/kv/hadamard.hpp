// The fast Walsh-Hadamard transform, which spreads a key's or a value's outliers before
// quantization.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include <tenon/plugin/kv_format.hpp>

#include "vector.hpp"

namespace tenon::cpu {

using plugin::kv_block_size;
using plugin::KvBlock;

using BlockVectors = std::array<Floats, kv_block_size / lanes>;

/// A round of the transform whose pairs lie within one vector.
template <size_t Distance, size_t... Lane>
TENON_INLINE Floats butterflies(Floats x, std::index_sequence<Lane...> /*lanes*/) {
  const Floats signs{((Lane & Distance) == 0 ? 1.0F : -1.0F)...};
  return fma(x, signs, __builtin_shufflevector(x, x, (Lane ^ Distance)...));
}

/// The rounds from `Distance` on.
template <size_t Distance = 1>
TENON_INLINE void hadamard(BlockVectors& x) {
  TENON_UNROLL for (size_t v = 0; v < x.size(); ++v) {
    if constexpr (Distance < lanes) {
      x[v] = butterflies<Distance>(x[v], std::make_index_sequence<lanes>{});
    } else if ((v & Distance / lanes) == 0) {
      const Floats other = x[v + Distance / lanes];
      x[v + Distance / lanes] = x[v] - other;
      x[v] += other;
    }
  }
  if constexpr (2 * Distance < kv_block_size) hadamard<2 * Distance>(x);
}

/// Stores `factor` times the transform of a block. `to` may be `from`.
TENON_INLINE void rotate_block(const float* from, float factor, float* to) {
  BlockVectors x;
  TENON_UNROLL for (size_t v = 0; v < x.size(); ++v) x[v] = load(from + v * lanes);
  hadamard(x);
  TENON_UNROLL for (size_t v = 0; v < x.size(); ++v) store(to + v * lanes, x[v] * factor);
}

/// The transform of the block that begins at dimension `first` of a head, padded with zeros.
TENON_INLINE KvBlock rotated_block(const float* head, size_t head_dim, size_t first) {
  KvBlock block;
  const float* from = head + first;
  if (head_dim - first < kv_block_size) {
    std::fill(std::copy(from, head + head_dim, block.begin()), block.end(), 0.0F);
    from = block.data();
  }
  rotate_block(from, 1, block.data());
  return block;
}

}  // namespace tenon::cpu
