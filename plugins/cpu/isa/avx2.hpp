// AVX2, with its integer dot products.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "isa/avx2_common.hpp"

namespace tenon::cpu::isa {

/// Each lane holds two int16: adds their two products to the total.
inline Ints dot_pairs(Ints total, Words a, Words b) {
  return total + detail::ints(_mm256_madd_epi16(detail::raw(a), detail::raw(b)));
}

/// Exact sums of (code - Offset) * activation, in each lane four bytes (a quad) at a time, for
/// codes up to `Highest`.
///
/// The running sum is two int16 a lane. They start at -Offset times the activations that each will
/// meet, and may wrap on the way: only the end result has to fit, which `span` ensures.
template <int Highest, int Offset>
struct ByteDot {
  static_assert(Highest <= 128, "a pair of products would saturate");

  /// Codes are stored XORed with this.
  static constexpr uint32_t flip = 0;

  /// The most quads that one running sum may take in.
  static constexpr int span =
      std::bit_floor(INT16_MAX / (2U * 127 * std::max(Offset, Highest - Offset)));

  static constexpr bool has_seed = Offset != 0;

  /// What a running sum over these activations starts from.
  static uint32_t seed(const int8_t* activations, int quads) {
    __m128i sums = _mm_setzero_si128();
    for (int i = 0; i < quads; i += 4) {
      const auto* from = reinterpret_cast<const __m128i*>(activations + 4 * i);
      const __m128i bytes = quads == 2 ? _mm_loadl_epi64(from) : _mm_loadu_si128(from);
      sums = _mm_sub_epi16(sums, _mm_maddubs_epi16(_mm_set1_epi8(Offset), bytes));
    }
    sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0b01001110));
    return _mm_cvtsi128_si32(_mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0b10110001)));
  }

  static Words step(Words sum, Words codes, Words activations) {
    using namespace detail;
    return words(_mm256_add_epi16(raw(sum), _mm256_maddubs_epi16(raw(codes), raw(activations))));
  }

  /// Byte `index` of each lane, in the form that finish() multiplies by.
  template <bool Signed>
  static Words factor(Words bytes, int index) {
    using namespace detail;
    constexpr uint32_t zero_high_bytes = 0x80008000;
    const Words picks = (Words{0, 4, 8, 12, 0, 4, 8, 12} + index) * 0x01010101;
    if (!Signed) return words(_mm256_shuffle_epi8(raw(bytes), raw(picks | zero_high_bytes)));
    return words(_mm256_srai_epi16(_mm256_shuffle_epi8(raw(bytes), raw(picks)), 8));
  }

  /// Adds a running sum to a total.
  static Ints finish(Ints total, Words sum, Words factor) { return dot_pairs(total, sum, factor); }
  static Ints finish(Ints total, Words sum) { return dot_pairs(total, sum, splat(0x00010001U)); }
};

/// Unsigned 8-bit codes would saturate vpmaddubsw. So they are stored signed, and their signs are
/// moved to the activations.
template <>
struct ByteDot<255, 128> {
  static constexpr uint32_t flip = 0x80808080;
  static constexpr int span = 8;
  static constexpr bool has_seed = false;

  static Words step(Words sum, Words codes, Words activations) {
    using namespace detail;
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(raw(codes)),
                                               _mm256_sign_epi8(raw(activations), raw(codes)));
    return sum + words(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }

  template <bool Signed>
  static Words factor(Words bytes, int index) {
    static_assert(Signed);
    return reinterpret_cast<Words>(reinterpret_cast<Ints>(bytes << 8 * (3 - index)) >> 24);
  }

  static Ints finish(Ints total, Words sum, Words factor) { return finish(total, sum * factor); }
  static Ints finish(Ints total, Words sum) { return total + reinterpret_cast<Ints>(sum); }
};

}  // namespace tenon::cpu::isa
