// AVX-512 without VNNI: the dot products of avx2.hpp, at twice the width.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "isa/avx512_common.hpp"
#include "isa/wide_sums.hpp"

namespace tenon::cpu::isa {

/// Each step is two instructions, so four rows already keep the ports busy.
inline constexpr int integer_tile_vectors = 2, integer_tile_rows = 4;

inline Ints dot_pairs(Ints total, Words a, Words b) {
  return total + detail::ints(_mm512_madd_epi16(detail::raw(a), detail::raw(b)));
}

/// The running sum is two int16 a lane.
template <int Highest, int Offset>
struct ByteDot {
  static_assert(Highest <= 128, "a pair of products would saturate");

  static constexpr uint32_t flip = 0;
  static constexpr int span =  // seed() reads at most 8 quads.
      std::min(8U, std::bit_floor(INT16_MAX / (2U * 127 * std::max(Offset, Highest - Offset))));
  static constexpr bool has_seed = Offset != 0;

  static uint32_t seed(const int8_t* activations, int quads) {
    const __m256i bytes = _mm256_maskz_loadu_epi32((1U << quads) - 1, activations);
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(Offset), bytes);
    __m128i sums = _mm_add_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
    sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0b01001110));
    sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0b10110001));
    return _mm_cvtsi128_si32(_mm_sub_epi16(_mm_setzero_si128(), sums));
  }

  static Words step(Words sum, Words codes, Words activations) {
    using namespace detail;
    return words(_mm512_add_epi16(raw(sum), _mm512_maddubs_epi16(raw(codes), raw(activations))));
  }

  template <bool Signed>
  static Words factor(Words bytes, int index) {
    using namespace detail;
    constexpr uint32_t zero_high_bytes = 0x80008000;
    constexpr Words firsts{0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
    const Words picks = (firsts + index) * 0x01010101;
    if (!Signed) return words(_mm512_shuffle_epi8(raw(bytes), raw(picks | zero_high_bytes)));
    return words(_mm512_srai_epi16(_mm512_shuffle_epi8(raw(bytes), raw(picks)), 8));
  }

  static Ints finish(Ints total, Words sum, Words factor) { return dot_pairs(total, sum, factor); }
  static Ints finish(Ints total, Words sum) { return dot_pairs(total, sum, splat(0x00010001U)); }
};

/// 8-bit codes are stored signed. AVX-512 has no vpsignb, so a mask moves their signs to the
/// activations.
template <>
struct ByteDot<255, 128> : WideSums<Words, Ints> {
  static constexpr uint32_t flip = 0x80808080;
  static constexpr bool has_seed = false;

  static Words step(Words sum, Words codes, Words activations) {
    using namespace detail;
    const __m512i with_signs = _mm512_mask_sub_epi8(
        raw(activations), _mm512_movepi8_mask(raw(codes)), __m512i{}, raw(activations));
    const __m512i pairs = _mm512_maddubs_epi16(_mm512_abs_epi8(raw(codes)), with_signs);
    return sum + words(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
  }
};

}  // namespace tenon::cpu::isa
