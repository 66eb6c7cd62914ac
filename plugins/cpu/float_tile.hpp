#pragma once

#include <cstddef>

#include "prefetch.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// The f32 GEMM microkernel: a tile of sums in registers. Each output is one chain of FMAs in
/// ascending order, so its bits do not depend on the tile's shape.
template <int Rows, int Vectors>
struct FloatTile {
  Floats sums[Rows][Vectors] = {};

  /// Adds a[Rows, depth] times b[depth, Vectors * lanes]. The depth is not zero. If `a` is
  /// transposed, `a_step` is the distance between the elements of a row.
  template <class Element, class Ahead = NoPrefetch>
  TENON_INLINE void accumulate(const float* a, size_t a_stride, const Element* b, size_t b_stride,
                               size_t depth, const Ahead& ahead = {}, size_t a_step = 1) {
    constexpr size_t row_bytes = sizeof(Element) * Vectors * lanes;
    accumulate_from(a, a_stride, a_step, depth, [&](size_t k, int v) TENON_LAMBDA {
      if (v == 0) ahead.template fetch<row_bytes>(b, k);
      return load(b + k * b_stride + v * lanes);
    });
  }

  /// The same, where `b(k, v)` gives vector v of row k.
  template <class Load>
  TENON_INLINE void accumulate_from(const float* a, size_t a_stride, size_t a_step, size_t depth,
                                    const Load& b) {
    if (depth == 0) __builtin_unreachable();  // Else g++ spills the sums for an empty loop.
#pragma GCC unroll 2
    for (size_t k = 0; k < depth; ++k) {
      Floats factors[Rows];
      TENON_UNROLL for (int r = 0; r < Rows; ++r) factors[r] = splat(a[r * a_stride + k * a_step]);
      TENON_UNROLL for (int v = 0; v < Vectors; ++v) {
        const Floats column = b(k, v);
        TENON_UNROLL for (int r = 0; r < Rows; ++r) sums[r][v] =
            fma(factors[r], column, sums[r][v]);
      }
    }
  }

  /// Calls `body(sum, offset)` for each vector, with its offset in a matrix of that stride.
  template <class Body>
  TENON_INLINE void for_each(size_t stride, const Body& body) {
    TENON_UNROLL for (int r = 0; r < Rows; ++r) {
      TENON_UNROLL for (int v = 0; v < Vectors; ++v) body(sums[r][v], r * stride + v * lanes);
    }
  }

  TENON_INLINE void load_from(const float* matrix, size_t stride) {
    for_each(stride, [&](Floats& sum, size_t at) { sum = load(matrix + at); });
  }

  TENON_INLINE void store_to(float* matrix, size_t stride) {
    for_each(stride, [&](Floats sum, size_t at) { store(matrix + at, sum); });
  }
};

}  // namespace tenon::cpu
