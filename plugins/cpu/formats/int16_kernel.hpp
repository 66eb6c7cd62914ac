// The int16 matmul kernel, for BF16 weights. A block of weights and one of activations each become
// fixed-point numbers with one scale, and their sum of products is an exact int32.
//
// A dot product of int16 pairs has twice the rate of f32 FMAs, as one of bf16 pairs has. But nearly
// every x86 CPU has it, and it keeps six more bits of a block's largest activations.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <tenon/abi/backend.h>

#include "byte_vector.hpp"
#include "formats/float_format.hpp"
#include "math.hpp"
#include "vector.hpp"

namespace tenon::cpu {

#ifdef __ARM_FEATURE_DOTPROD
using isa::PairSum;
#else
/// A running sum of the products of int16 pairs.
struct PairSum {
  Ints sum{};

  TENON_INLINE void add(Words a, Words b) { sum = isa::dot_pairs(sum, a, b); }
  TENON_INLINE Ints total() const { return sum; }
};
#endif

/// Rounds a block of weights to integers, with a power of two as each lane's unit. Their magnitudes
/// add up to under 2^17, so a BF16 of at least an eighth of their mean stays exact.
class FixedPoint {
 public:
  FixedPoint() = default;
  TENON_INLINE explicit FixedPoint(Words exponents)
      : shifter_(isa::pinned((exponents << 23) + to_shifter)) {}

  /// From the sum of the magnitudes, and the largest. Each is a byte, which is 255 if the weights
  /// are too large or not finite. The unit is then infinite.
  TENON_INLINE static Words exponents_for(Floats sum, Floats largest) {
    const Ints exponents = std::bit_cast<Ints>(abs(4 * largest > sum ? 4 * largest : sum)) >> 23;
    return std::bit_cast<Words>(exponents < 17 ? 17 : exponents > 247 ? 255 : exponents);
  }

  TENON_INLINE Floats unit() const {
    return std::bit_cast<Floats>(shifter_ - to_shifter) * 0x1p-16F;
  }

  /// The first goes to the low half.
  TENON_INLINE Words pair(Floats first, Floats second) const {
    const auto shifter = std::bit_cast<Floats>(shifter_);
    return join_halves(std::bit_cast<Words>(first + shifter), std::bit_cast<Words>(second + shifter)
                                                                  << 16);
  }

 private:
  static constexpr uint32_t to_shifter = 7 << 23 | 1 << 22;

  /// Adding 1.5 * 2^23 units rounds to whole units, and leaves their number in the low bits.
  Words shifter_;
};

struct Int16Kernel {
  static constexpr int vectors = FloatKernel::vectors;
  static constexpr const char* precision = TENON_PRECISION_BF16;
  static constexpr uint32_t block_columns = FloatKernel::block_columns;
  static constexpr uint32_t block_pairs = block_columns / 2;
  static constexpr uint32_t strip_rows = FloatKernel::strip_rows;
  static constexpr uint32_t tile_rows = 6;
  static constexpr int tile_vectors = lanes == 16 ? 4 : 2;
  static constexpr auto batch_rows = FloatKernel::batch_rows;

  /// Times 2^17, and what rounding adds to that, it fits an int32.
  static constexpr float largest_input = 16000;

  struct Input {
    alignas(4) int16_t values[block_columns];
    float scale;

    TENON_INLINE Words pair(size_t index) const {
      uint32_t two = 0;
      std::memcpy(&two, values + 2 * index, sizeof two);
      return splat(two);
    }

    void take(const float* x) {
      using Shorts = int16_t __attribute__((vector_size(sizeof(Words) / 2)));
      const float largest = largest_magnitude(x, block_columns);
      scale = largest / largest_input + largest * 0;  // An infinity becomes NaN.
      const float inverse = largest > 1e-34F ? largest_input / largest : 0;
      TENON_UNROLL for (size_t at = 0; at < block_columns; at += lanes) {
        const auto shifted = std::bit_cast<Ints>(load(x + at) * inverse + 0x1.8p23F);
        const auto narrow = __builtin_convertvector(shifted, Shorts);
        std::memcpy(values + at, &narrow, sizeof narrow);
      }
    }
    void complete() {}
  };

  struct alignas(cache_line) Unpacked {
    Words pairs[block_pairs][vectors];
    Floats units[vectors];
  };

  template <int Rows>
  TENON_INLINE static void accumulate(const Unpacked& block, const Input* inputs, float* sums) {
#pragma GCC unroll 1
    for (int first = 0; first < vectors; first += tile_vectors) {
      PairSum tile[Rows][tile_vectors];
#pragma GCC unroll 2
      for (size_t pair = 0; pair < block_pairs; ++pair) {
        if (pair % 2 == 0)
          prefetch<cache_line>(inputs, Rows * (sizeof(Input) + pair * sizeof(uint32_t)));
        Words weights[tile_vectors];
        TENON_UNROLL for (int v = 0; v < tile_vectors; ++v) weights[v] =
            isa::pinned(block.pairs[pair][first + v]);
        TENON_UNROLL for (int r = 0; r < Rows; ++r) {
          const Words activations = inputs[r].pair(pair);
          TENON_UNROLL for (int v = 0; v < tile_vectors; ++v) tile[r][v].add(weights[v],
                                                                             activations);
        }
      }
      add_tile(tile, block.units + first, inputs, sums + first * lanes);
    }
  }

  template <int Rows, int Vectors>
  TENON_INLINE static void add_tile(const PairSum (&tile)[Rows][Vectors], const Floats* units,
                                    const Input* inputs, float* sums) {
    TENON_UNROLL for (int r = 0; r < Rows; ++r) {
      TENON_UNROLL for (int v = 0; v < Vectors; ++v) {
        float* sum = sums + r * strip_rows + v * lanes;
        store(sum,
              fma(to_floats(tile[r][v].total()) * units[v], splat(inputs[r].scale), load(sum)));
      }
    }
  }
};

}  // namespace tenon::cpu
