// All that the kernels need to know about AVX2, but for the integer dot products in avx2.hpp. Plain
// arithmetic uses the compiler's vector operators; another instruction set supplies only what these
// two files have, with the same results.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include <immintrin.h>

namespace tenon::cpu::isa {

inline constexpr int lanes = 8;

using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));

/// Register tiles, as vectors of outputs by rows of activations. There are 16 registers.
inline constexpr int float_tile_vectors = 4, float_tile_rows = 3;
inline constexpr int integer_tile_vectors = 2, integer_tile_rows = 4;

namespace detail {
inline __m256i raw(Words x) { return reinterpret_cast<__m256i>(x); }
inline Words words(__m256i x) { return reinterpret_cast<Words>(x); }
inline Ints ints(__m256i x) { return reinterpret_cast<Ints>(x); }
}  // namespace detail

inline Floats splat(float x) { return _mm256_set1_ps(x); }
inline Words splat(uint32_t x) { return detail::words(_mm256_set1_epi32(static_cast<int>(x))); }

/// a * b + c, rounded once.
inline Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

inline Floats load_f16(const void* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(from)));
}

inline Floats load_bf16(const void* from) {
  const __m256i wide = _mm256_cvtepu16_epi32(_mm_loadu_si128(static_cast<const __m128i*>(from)));
  return _mm256_castsi256_ps(_mm256_slli_epi32(wide, 16));
}

inline Floats load_int8(const void* from) {
  const __m128i narrow = _mm_loadl_epi64(static_cast<const __m128i*>(from));
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(narrow));
}

/// Looks up both nibbles of a vector's worth of bytes in a table of 16.
inline void look_up_nibbles(const int8_t* table, const uint8_t* pairs, int8_t* low, int8_t* high) {
  const __m256i entries =
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(table)));
  const Words both = detail::words(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(pairs)));
  const auto put = [&](int8_t* to, Words indices) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                        _mm256_shuffle_epi8(entries, detail::raw(indices & 0x0f0f0f0f)));
  };
  put(low, both);
  put(high, both >> 4);
}

/// Rounds to nearest, ties to even.
inline void store_f16(void* to, Floats x) {
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

/// Rounds to nearest, ties to even. The values are within ±127.
inline void store_int8(int8_t* to, Floats x) {
  const __m256i wide = _mm256_cvtps_epi32(x);
  const __m128i narrow =
      _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
  _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packs_epi16(narrow, narrow));
}

inline uint32_t largest_lane(Words x) {
  const __m256i all = detail::raw(x);
  __m128i best = _mm_max_epu32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
  best = _mm_max_epu32(best, _mm_shuffle_epi32(best, 0b01001110));
  return _mm_cvtsi128_si32(_mm_max_epu32(best, _mm_shuffle_epi32(best, 0b10110001)));
}

inline Words load_uint8(const uint8_t* from) {
  return detail::words(
      _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}

/// Two vectors of 8-bit floats, in units of `e4m3_unit`.
inline constexpr float e4m3_unit = 256;
inline std::array<Floats, 2> load_e4m3(const uint8_t* from) {
  // Moved into an f16, each has a copy of its sign in the top bit of the exponent. That bit must be
  // set only for a NaN, which is when adding one to the bits below it would flip it.
  const __m256i bytes =
      _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  const __m256i moved = _mm256_slli_epi16(bytes, 7);
  const __m256i next = _mm256_add_epi16(moved, _mm256_set1_epi16(0x80));
  const __m256i halves = moved ^ (next & _mm256_set1_epi16(0x4000));
  return {_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
          _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))};
}

/// Transposes: lane i of `columns[j]` becomes word j of row i, for four words of `lanes` rows.
inline void load_columns(const void* rows, size_t stride, Words* columns) {
  using namespace detail;
  const auto pair = [&](size_t row) {
    const char* low = static_cast<const char*>(rows) + row * stride;
    return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(low + 4 * stride),
                               reinterpret_cast<const __m128i*>(low));
  };
  const __m256i a = pair(0), b = pair(1), c = pair(2), d = pair(3);
  const __m256i ab_low = _mm256_unpacklo_epi32(a, b), ab_high = _mm256_unpackhi_epi32(a, b);
  const __m256i cd_low = _mm256_unpacklo_epi32(c, d), cd_high = _mm256_unpackhi_epi32(c, d);
  columns[0] = words(_mm256_unpacklo_epi64(ab_low, cd_low));
  columns[1] = words(_mm256_unpackhi_epi64(ab_low, cd_low));
  columns[2] = words(_mm256_unpacklo_epi64(ab_high, cd_high));
  columns[3] = words(_mm256_unpackhi_epi64(ab_high, cd_high));
}

/// Replaces each byte, which is below 16, with its entry in the table.
inline Words look_up(const uint8_t* table, Words bytes) {
  const __m128i entries = _mm_loadu_si128(reinterpret_cast<const __m128i*>(table));
  return detail::words(
      _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), detail::raw(bytes)));
}

/// Keeps a running integer sum in its register. The compiler would otherwise regroup the additions
/// into a tree, whose branches do not fit. A reference would keep the sum's array in memory too.
template <class Vector>
Vector pinned(Vector sum) {
  asm("" : "+x"(sum));
  return sum;
}

}  // namespace tenon::cpu::isa
