// NEON with smmla, which multiplies two rows of eight bytes by two columns in one instruction.
#pragma once

#include <cstdint>

#include "isa/neon_common.hpp"

namespace tenon::cpu::isa {

/// Many rows, since the codes must be paired again for each tile.
inline constexpr int integer_tile_vectors = 2, integer_tile_rows = 6;

template <int Highest, int Offset>
struct ByteDot : SignedDot<Highest, Offset> {
  /// The GEMM uses multiply_tile() for tiles that have a multiple of this many rows.
  static constexpr int tile_unit = 2;

  /// Sets `sums` to what `Quads` steps from zero would give. `codes(vector, quad)` gives an
  /// operand, and `activations(row)` points to bytes.
  template <int Quads, int Rows, int Vectors, class Codes, class Activations>
  [[gnu::always_inline]] static void multiply_tile(Words (&sums)[Rows][Vectors], const Codes& codes,
                                                   const Activations& activations) {
    // Each has two rows' sums for two lanes.
    int32x4_t low[Rows / 2][Vectors] = {}, high[Rows / 2][Vectors] = {};
#pragma GCC unroll 4
    for (int quad = 0; quad < Quads; quad += 2) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        const Words a = codes(v, quad), b = codes(v, quad + 1);
        const int8x16_t low_lanes = vreinterpretq_s8_u32(vzip1q_u32(a, b));
        const int8x16_t high_lanes = vreinterpretq_s8_u32(vzip2q_u32(a, b));
#pragma GCC unroll 4
        for (int r = 0; r < Rows / 2; ++r) {
          const int8x16_t rows = vcombine_s8(vld1_s8(activations(2 * r) + 4 * quad),
                                             vld1_s8(activations(2 * r + 1) + 4 * quad));
          low[r][v] = vmmlaq_s32(low[r][v], rows, low_lanes);
          high[r][v] = vmmlaq_s32(high[r][v], rows, high_lanes);
        }
      }
    }
#pragma GCC unroll 4
    for (int r = 0; r < Rows / 2; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        const uint64x2_t a = vreinterpretq_u64_s32(low[r][v]);
        const uint64x2_t b = vreinterpretq_u64_s32(high[r][v]);
        sums[2 * r][v] = vreinterpretq_u32_u64(vzip1q_u64(a, b));
        sums[2 * r + 1][v] = vreinterpretq_u32_u64(vzip2q_u64(a, b));
      }
    }
  }
};

}  // namespace tenon::cpu::isa
