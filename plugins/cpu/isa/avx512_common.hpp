// What both AVX-512 builds have: all but the integer dot products. avx2_common.hpp and avx2.hpp
// describe each part.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// g++ 12 takes the undefined vectors in its own intrinsics for mistakes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

namespace tenon::cpu::isa {

inline constexpr int lanes = 16;

using Floats = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));

/// The sums take 24 of the 32 registers.
inline constexpr int float_tile_vectors = 4, float_tile_rows = 6;

namespace detail {
inline __m512i raw(Words x) { return reinterpret_cast<__m512i>(x); }
inline __m512i raw(Ints x) { return reinterpret_cast<__m512i>(x); }
inline Words words(__m512i x) { return reinterpret_cast<Words>(x); }
inline Ints ints(__m512i x) { return reinterpret_cast<Ints>(x); }
inline __m128i load_quarter(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
inline __m256i load_half(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
}  // namespace detail

inline Floats splat(float x) { return _mm512_set1_ps(x); }
inline Words splat(uint32_t x) { return detail::words(_mm512_set1_epi32(static_cast<int>(x))); }

inline Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

inline Floats load_f16(const void* from) { return _mm512_cvtph_ps(detail::load_half(from)); }

inline Floats load_bf16(const void* from) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(detail::load_half(from)), 16));
}

inline Floats load_int8(const void* from) {
  return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(detail::load_quarter(from)));
}

inline Words load_uint8(const uint8_t* from) {
  return detail::words(_mm512_cvtepu8_epi32(detail::load_quarter(from)));
}

inline constexpr float e4m3_unit = 256;
inline std::array<Floats, 2> load_e4m3(const uint8_t* from) {
  const __m512i moved = _mm512_slli_epi16(_mm512_cvtepi8_epi16(detail::load_half(from)), 7);
  const __m512i next = _mm512_add_epi16(moved, _mm512_set1_epi16(0x80));
  const __m512i halves = moved ^ (next & _mm512_set1_epi16(0x4000));
  return {_mm512_cvtph_ps(_mm512_castsi512_si256(halves)),
          _mm512_cvtph_ps(_mm512_extracti64x4_epi64(halves, 1))};
}

inline void store_f16(void* to, Floats x) {
  _mm256_storeu_si256(static_cast<__m256i*>(to),
                      _mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
}

inline void store_int8(int8_t* to, Floats x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(x)));
}

inline uint32_t largest_lane(Words x) { return _mm512_reduce_max_epu32(detail::raw(x)); }

inline void load_columns(const void* rows, size_t stride, Words* columns) {
  using namespace detail;
  const auto every_fourth = [&](size_t row) {
    const char* first = static_cast<const char*>(rows) + row * stride;
    __m512i all = _mm512_castsi128_si512(load_quarter(first));
    all = _mm512_inserti32x4(all, load_quarter(first + 4 * stride), 1);
    all = _mm512_inserti32x4(all, load_quarter(first + 8 * stride), 2);
    return _mm512_inserti32x4(all, load_quarter(first + 12 * stride), 3);
  };
  const __m512i a = every_fourth(0), b = every_fourth(1), c = every_fourth(2), d = every_fourth(3);
  const __m512i ab_low = _mm512_unpacklo_epi32(a, b), ab_high = _mm512_unpackhi_epi32(a, b);
  const __m512i cd_low = _mm512_unpacklo_epi32(c, d), cd_high = _mm512_unpackhi_epi32(c, d);
  columns[0] = words(_mm512_unpacklo_epi64(ab_low, cd_low));
  columns[1] = words(_mm512_unpackhi_epi64(ab_low, cd_low));
  columns[2] = words(_mm512_unpacklo_epi64(ab_high, cd_high));
  columns[3] = words(_mm512_unpackhi_epi64(ab_high, cd_high));
}

inline Words look_up(const uint8_t* table, Words bytes) {
  using namespace detail;
  return words(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_quarter(table)), raw(bytes)));
}

inline void look_up_nibbles(const int8_t* table, const uint8_t* pairs, int8_t* low, int8_t* high) {
  const auto* entries = reinterpret_cast<const uint8_t*>(table);
  const Words both = detail::words(_mm512_loadu_si512(pairs));
  _mm512_storeu_si512(low, detail::raw(look_up(entries, both & 0x0f0f0f0f)));
  _mm512_storeu_si512(high, detail::raw(look_up(entries, both >> 4 & 0x0f0f0f0f)));
}

template <class Vector>
Vector pinned(Vector sum) {
  asm("" : "+v"(sum));
  return sum;
}

}  // namespace tenon::cpu::isa
