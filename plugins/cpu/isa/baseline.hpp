// For any x86-64 or AArch64 CPU, in the compiler's own vectors. avx2_common.hpp and avx2.hpp
// describe each part.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <tenon/plugin/half.hpp>

#include "isa/wide_sums.hpp"

namespace tenon::cpu::isa {

inline constexpr int lanes = 4;

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));

/// Small, because there may be only 16 registers, and each step needs several of them for itself.
inline constexpr int float_tile_vectors = 2, float_tile_rows = 2;
inline constexpr int integer_tile_vectors = 2, integer_tile_rows = 2;

namespace detail {

using Shorts = int16_t __attribute__((vector_size(16)));
using Halves = uint16_t __attribute__((vector_size(16)));
using Longs = int64_t __attribute__((vector_size(16)));
using Doubles = double __attribute__((vector_size(16)));
using FourDoubles = double __attribute__((vector_size(32)));

/// One `Element` for each lane, widened.
template <class Element>
Ints load_narrow(const void* from) {
  Element x[lanes];
  std::memcpy(x, from, sizeof x);
  return Ints{x[0], x[1], x[2], x[3]};
}

/// From an f16 in the low half of each lane.
inline Floats widen_f16(Ints halves) {
  constexpr int rebias = (127 - 15) << 23;
  const Ints magnitude = halves & 0x7fff;
  const Ints normal = (magnitude << 13) + rebias + ((magnitude >= 0x7c00) & rebias);
  const Floats subnormal = __builtin_convertvector(magnitude, Floats) * 0x1p-24F;
  const Ints wide = magnitude < 0x400 ? std::bit_cast<Ints>(subnormal) : normal;
  return std::bit_cast<Floats>(wide | (halves & 0x8000) << 16);
}

/// a + b, rounded to odd, which avoids double rounding in the emulated FMA: rounding to nearest
/// could land halfway between two f32, and the second rounding then go the wrong way.
inline Doubles add_to_odd(Doubles a, Doubles b) {
  const Doubles sum = a + b;
  const Doubles from_b = sum - a;
  const Doubles outward_error = ((a - (sum - from_b)) + (b - from_b)) * sum;
  const Longs too_large = outward_error < 0;
  const Longs too_small = outward_error > 0;
  return std::bit_cast<Doubles>((std::bit_cast<Longs>(sum) + too_large) |
                                ((too_large | too_small) & 1));
}

inline Floats narrowed(Doubles low, Doubles high) {
  return __builtin_convertvector(__builtin_shufflevector(low, high, 0, 1, 2, 3), Floats);
}

/// Whether a second rounding, to f32, could go another way than one of the exact value. That takes
/// an f64 that lies halfway between two normal f32, or among the subnormal ones.
inline bool may_round_twice(Doubles low, Doubles high) {
  const auto a = std::bit_cast<Ints>(low), b = std::bit_cast<Ints>(high);
  const Ints dropped_bits = __builtin_shufflevector(a, b, 0, 2, 4, 6) & 0x1fff'ffff;
  const auto exponents = std::bit_cast<Words>(__builtin_shufflevector(a, b, 1, 3, 5, 7)) << 1;
  // One signed comparison tests 0 < exponents < least_normal, since the sum wraps around.
  constexpr uint32_t least_normal = uint32_t{1023 - 126} << 21;
  const auto shifted = std::bit_cast<Ints>(exponents + (0x8000'0000 - least_normal));
  const Ints risky =
      (dropped_bits == 0x1000'0000) | (shifted > static_cast<int32_t>(0x8000'0000 - least_normal));
#ifdef __SSE2__
  return _mm_movemask_epi8(std::bit_cast<__m128i>(risky)) != 0;
#else
  const auto halves = std::bit_cast<Longs>(risky);
  return (halves[0] | halves[1]) != 0;
#endif
}

[[gnu::noinline, gnu::flatten]] inline Floats sum_rounded_once(Doubles x_low, Doubles x_high,
                                                               Floats c) {
  return narrowed(add_to_odd(x_low, Doubles{c[0], c[1]}), add_to_odd(x_high, Doubles{c[2], c[3]}));
}

}  // namespace detail

inline Floats splat(float x) { return Floats{x, x, x, x}; }
inline Words splat(uint32_t x) { return Words{x, x, x, x}; }

inline Floats fma(Floats a, Floats b, Floats c) {
#ifdef __FP_FAST_FMAF
  for (int i = 0; i < lanes; ++i) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
#else
  using namespace detail;
  const FourDoubles x =  // Exact.
      __builtin_convertvector(a, FourDoubles) * __builtin_convertvector(b, FourDoubles);
  const FourDoubles y = __builtin_convertvector(c, FourDoubles);
  const Doubles x_low{x[0], x[1]}, x_high{x[2], x[3]};
  const Doubles low = x_low + Doubles{y[0], y[1]}, high = x_high + Doubles{y[2], y[3]};
  if (may_round_twice(low, high)) [[unlikely]]
    return sum_rounded_once(x_low, x_high, c);
  return narrowed(low, high);
#endif
}

inline Floats load_f16(const void* from) {
  return detail::widen_f16(detail::load_narrow<uint16_t>(from));
}

inline Floats load_bf16(const void* from) {
  return std::bit_cast<Floats>(detail::load_narrow<uint16_t>(from) << 16);
}

inline Floats load_int8(const void* from) {
  return __builtin_convertvector(detail::load_narrow<int8_t>(from), Floats);
}

inline Words load_uint8(const uint8_t* from) {
  return std::bit_cast<Words>(detail::load_narrow<uint8_t>(from));
}

inline constexpr float e4m3_unit = 256;
inline std::array<Floats, 2> load_e4m3(const uint8_t* from) {
  const auto widen = [](const uint8_t* bytes) {
    const Ints moved = detail::load_narrow<int8_t>(bytes) << 7;
    return detail::widen_f16(moved ^ ((moved + 0x80) & 0x4000));
  };
  return {widen(from), widen(from + lanes)};
}

inline void store_f16(void* to, Floats x) {
  uint16_t halves[lanes];
  for (int i = 0; i < lanes; ++i) halves[i] = plugin::f32_to_f16(x[i]);
  std::memcpy(to, halves, sizeof halves);
}

inline void store_int8(int8_t* to, Floats x) {
  // Adding this rounds to an integer, and leaves it in the low bits.
  const auto shifted = std::bit_cast<Ints>(x + 0x1.8p23F);
  for (int i = 0; i < lanes; ++i) to[i] = static_cast<int8_t>(shifted[i]);
}

inline uint32_t largest_lane(Words x) { return std::max({x[0], x[1], x[2], x[3]}); }

inline void load_columns(const void* rows, size_t stride, Words* columns) {
  Words x[lanes];
  for (int i = 0; i < lanes; ++i) {
    std::memcpy(&x[i], static_cast<const char*>(rows) + i * stride, sizeof(Words));
  }
  for (int j = 0; j < 4; ++j) columns[j] = Words{x[0][j], x[1][j], x[2][j], x[3][j]};
}

inline Words look_up(const uint8_t* table, Words bytes) {
  auto each = std::bit_cast<std::array<uint8_t, sizeof bytes>>(bytes);
  for (uint8_t& byte : each) byte = table[byte];
  return std::bit_cast<Words>(each);
}

inline void look_up_nibbles(const int8_t* table, const uint8_t* pairs, int8_t* low, int8_t* high) {
  for (size_t i = 0; i < sizeof(Words); ++i) {
    low[i] = table[pairs[i] & 0x0f];
    high[i] = table[pairs[i] >> 4];
  }
}

inline Ints dot_pairs(Ints total, Words a, Words b) {
#ifdef __SSE2__  // It has no multiplication of int32 lanes, which the portable form needs.
  return total + reinterpret_cast<Ints>(
                     _mm_madd_epi16(reinterpret_cast<__m128i>(a), reinterpret_cast<__m128i>(b)));
#else
  const auto high = [](Words x) { return std::bit_cast<Ints>(x) >> 16; };
  return total + high(a << 16) * high(b << 16) + high(a) * high(b);
#endif
}

template <class Vector>
Vector pinned(Vector sum) {
#ifdef __SSE2__
  asm("" : "+x"(sum));
#endif
  return sum;
}

/// The even bytes and the odd ones each make a pair of int16.
template <int Highest, int Offset>
struct ByteDot : WideSums<Words, Ints> {
  static constexpr uint32_t flip = 0;
  static constexpr bool has_seed = false;

  static Words step(Words sum, Words codes, Words activations) {
    using namespace detail;
    const auto odd_codes = [](Halves x) {
      return reinterpret_cast<Words>((x >> 8) - uint16_t{Offset});
    };
    const auto odd_values = [](Halves x) {
      return reinterpret_cast<Words>(reinterpret_cast<Shorts>(x) >> 8);
    };
    const auto a = reinterpret_cast<Halves>(codes), b = reinterpret_cast<Halves>(activations);
    const Ints even = dot_pairs(reinterpret_cast<Ints>(sum), odd_codes(a << 8), odd_values(b << 8));
    return reinterpret_cast<Words>(dot_pairs(even, odd_codes(a), odd_values(b)));
  }
};

}  // namespace tenon::cpu::isa
