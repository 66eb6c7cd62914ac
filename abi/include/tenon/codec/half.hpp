// Conversions of f16, bf16, FP8 (E4M3) and E8M0. They use integers and tables, so the
// floating-point mode cannot change a result.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace tenon::codec {

inline float bf16_to_f32(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float f16_to_f32(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  uint32_t wide = 0;
  if (magnitude >= 0x7c00) {  // Infinity or NaN.
    wide = 0x7f800000 | magnitude << 13;
  } else if (magnitude >= 0x400) {
    wide = (magnitude << 13) + ((127 - 15) << 23);
  } else if (magnitude != 0) {  // Subnormal: move the leading one to the implicit place.
    const auto shift = static_cast<uint32_t>(std::countl_zero(magnitude)) - 21;
    wide = (magnitude << (13 + shift)) + ((127 - 15 - shift) << 23);
  }
  return std::bit_cast<float>(sign | wide);
}

/// The magnitude of an E4M3 float, by its low seven bits. The last entry is 480, and not NaN.
inline constexpr auto e4m3_magnitudes = [] {
  std::array<float, 128> magnitudes{};
  for (int bits = 0; bits < 128; ++bits) {
    const int units = bits < 8 ? bits : (8 + bits % 8) << (bits / 8 - 1);
    magnitudes[bits] = static_cast<float>(units) * 0x1p-9F;
  }
  return magnitudes;
}();

inline float e4m3_to_f32(uint8_t bits) {
  if ((bits & 0x7f) == 0x7f) return std::numeric_limits<float>::quiet_NaN();
  return bits < 0x80 ? e4m3_magnitudes[bits] : -e4m3_magnitudes[bits & 0x7f];
}

/// Half of each E8M0 scale, since `tenon_fp4_levels` holds twice each element. OCP Microscaling
/// Formats 1.0 defines the byte e as 2^(e - 127). GGUF reads 0xff as a number too, and not as NaN.
inline constexpr auto halved_e8m0_scales = [] {
  std::array<float, 256> scales{0x1p-128F};
  for (size_t e = 1; e < scales.size(); ++e) scales[e] = 2 * scales[e - 1];
  return scales;
}();

/// Rounds to nearest, ties to even.
inline uint16_t f32_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t magnitude = bits & 0x7fffffff;
  const uint32_t exponent = magnitude >> 23;
  const auto rounded = [](uint32_t number, uint32_t dropped) {
    return (number + (1U << (dropped - 1)) - 1 + (number >> dropped & 1)) >> dropped;
  };
  uint32_t narrow = 0;
  if (magnitude > 0x7f800000) {
    narrow = 0x7e00;
  } else if (exponent > 127 + 15) {
    narrow = 0x7c00;
  } else if (exponent > 127 - 15) {  // A carry from rounding belongs in the exponent.
    narrow = rounded(magnitude - ((127 - 15) << 23), 13);
  } else if (exponent >= 127 - 25) {
    narrow = rounded((magnitude & 0x7fffff) | 0x800000, 126 - exponent);
  }
  return static_cast<uint16_t>(sign | narrow);
}

}  // namespace tenon::codec
