// AVX-512 with VNNI, which multiplies a quad and adds it to an int32 in one instruction.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "isa/avx512_common.hpp"
#include "isa/wide_sums.hpp"

namespace tenon::cpu::isa {

inline constexpr const char* name = "AVX-512 VNNI";

/// It takes 24 registers, since an output has a running sum and a total.
inline constexpr int integer_tile_vectors = 2, integer_tile_rows = 6;

inline Ints dot_pairs(Ints total, Words a, Words b) {
  using namespace detail;
  return ints(_mm512_dpwssd_epi32(raw(total), raw(a), raw(b)));
}

template <int Highest, int Offset>
class ByteDot : public WideSums<Words, Ints> {
  /// Scaling an int32 and adding it takes three operations on Intel's cores, and an int16 takes
  /// one. So a sum ends while it still fits an int16, unless that would be too soon to pay.
  static constexpr int short_span =
      std::bit_floor(INT16_MAX / (4U * 127 * std::max(Offset, Highest - Offset)));
  static constexpr bool is_short = short_span >= 4;

 public:
  static constexpr uint32_t flip = 0;
  static constexpr int span = is_short ? short_span : WideSums::span;
  static constexpr bool has_seed = Offset != 0;

  static uint32_t seed(const int8_t* activations, int quads) {
    return wide_seed(activations, quads, Offset);
  }

  static Words step(Words sum, Words codes, Words activations) {
    using namespace detail;
    // g++ would start each sum with a copy of one zeroed register, which may take a vector port.
    if (__builtin_constant_p(sum[0]) && sum[0] == 0)
      asm volatile("vpxord %x0, %x0, %x0" : "=v"(sum));
    return words(_mm512_dpbusd_epi32(raw(sum), raw(codes), raw(activations)));
  }

  template <bool Signed>
  static Words factor(Words bytes, int index) {
    const Words wide = WideSums::factor<Signed>(bytes, index);
    return is_short && Signed ? wide & 0xffff : wide;
  }

  using WideSums::finish;
  static Ints finish(Ints total, Words sum, Words factor) {
    return is_short ? dot_pairs(total, sum, factor) : WideSums::finish(total, sum, factor);
  }
};

}  // namespace tenon::cpu::isa
