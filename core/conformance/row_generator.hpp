// Synthetic weights are drawn as fields and then packed, so their values are known without a
// decoder.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

#include "core/conformance/weights.hpp"

namespace tenon::conformance {

/// Rounds toward zero. `x` must be within f16's range.
inline uint16_t to_half(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const float magnitude = std::abs(x);
  const uint32_t narrow = magnitude < 0x1p-14F ? static_cast<uint32_t>(magnitude * 0x1p24F)
                                               : ((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10);
  return static_cast<uint16_t>((bits >> 16 & 0x8000) | narrow);
}

inline float from_half(uint16_t bits) {
  const uint32_t narrow = bits & 0x7fffU;
  const float magnitude = narrow < 0x400
                              ? static_cast<float>(narrow) * 0x1p-24F
                              : std::bit_cast<float>((narrow + ((127 - 15) << 10)) << 13);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

/// An 8-bit float is an f16 that has lost the top bit of its exponent and most of its fraction.
inline uint8_t to_e4m3_magnitude(float x) { return to_half(std::abs(x) / 256) >> 7; }
inline float from_e4m3_magnitude(uint8_t bits) { return 256 * from_half(bits << 7); }

/// Sets field `index` of an array of zeroed `width`-bit fields to the low bits of `value`.
inline void put_field(uint8_t* fields, int width, int index, unsigned value) {
  const int first = width * index;
  uint32_t bits = (value & ((1U << width) - 1)) << first % 8;
  for (fields += first / 8; bits != 0; bits >>= 8) *fields++ |= bits & 0xff;
}

inline void put_half(uint16_t bits, uint8_t* out) { put_field(out, 16, 0, bits); }

/// Draws the parts of one row.
struct RowGenerator {
  Fill fill;
  uint32_t row;
  uint32_t columns;
  Random& random;

  bool saturates() const { return fill == Fill::saturating; }

  /// `spread` is the root mean square of random weights whose scale is 1.
  float magnitude(float spread) const {
    switch (fill) {
      case Fill::product: return 1 / (spread * std::sqrt(static_cast<float>(columns)));
      case Fill::unit: return 1 / spread;
      case Fill::huge: return 3000;
      case Fill::tiny: return 3e-6F;
      case Fill::any_scale: return std::ldexp(1.0F, random.between(-24, 11));
      case Fill::saturating: break;
    }
    return 1;
  }

  float scale(float spread) const {
    if (saturates()) return 1;
    const float sign = random.sign();
    const float size = magnitude(spread);
    return sign * size * (0.75F + random.unit() / 2);
  }

  /// Whether a saturating row takes the highest code or the lowest. Every third row mixes the two,
  /// so that no input sums to zero in every row.
  bool is_highest() const { return row % 3 == 0 || (row % 3 == 2 && random.sign() > 0); }

  /// Any from `low` to `high`, but `extreme` in a saturating row.
  int field(int low, int high, int extreme) const {
    return saturates() ? extreme : random.between(low, high);
  }
};

/// Each of these makes one block in zeroed memory, and returns false if the encoding is not its
/// own.
bool make_coded_block(const Encoding& encoding, const RowGenerator& generator,
                      std::span<float> values, uint8_t* out);
bool make_lattice_block(const Encoding& encoding, const RowGenerator& generator,
                        std::span<float> values, uint8_t* out);

}  // namespace tenon::conformance
