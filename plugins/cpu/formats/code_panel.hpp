// The codes of a panel, which is one block of `lanes` rows. They are read in steps of whole groups.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "formats/bit_planes.hpp"
#include "formats/integer_shape.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// Uniform quantization: each code is its own level.
struct EvenLevels {};

/// Non-uniform quantization: 4-bit codes index a codebook.
template <class Coding>
concept HasLevels = requires { Coding::levels; };

/// Converts a quad of codes to the operand that ByteDot takes.
template <class Shape, class Coding>
TENON_INLINE Words operand_for(Words codes) {
  if constexpr (HasLevels<Coding>) {
    static constexpr auto operands = [] {
      std::array<uint8_t, 16> table = Coding::levels;
      for (uint8_t& level : table) level ^= DotOf<Shape>::flip & 0xff;
      return table;
    }();
    return isa::look_up(operands.data(), codes);
  }
  return codes ^ DotOf<Shape>::flip;
}

template <class Shape, class Coding = EvenLevels>
struct PackedCodes {
  static constexpr bool has_levels = HasLevels<Coding>;
  static constexpr int bits = has_levels ? 4 : std::bit_width(unsigned{Shape::highest});
  static constexpr int step_quads = std::max(Shape::group_quads, BitPlanes<bits>::quads);
  static constexpr int steps = Shape::columns / 4 / step_quads;

  /// Codebook indices are looked up when they are read. Other codes are stored as operands.
  static constexpr uint32_t flip = has_levels ? 0 : DotOf<Shape>::flip;

  PackedQuads<bits, step_quads> codes[steps];

  TENON_INLINE Words quad(int step, int index) const {
    return has_levels ? operand_for<Shape, Coding>(codes[step][index]) : codes[step][index];
  }

  /// Packs `lanes` rows that have one code in each byte.
  void pack(const uint8_t* rows, size_t stride) {
    for (int step = 0; step < steps; ++step) {
      Words quads[step_quads];
      load_quads<step_quads>(rows + 4 * step_quads * step, stride, quads);
      for (Words& each : quads) each ^= flip;
      codes[step].pack(quads);
    }
  }

  void restore(uint32_t lane, uint8_t* row) const {
    for (const auto& step : codes) {
      for (int i = 0; i < step_quads; ++i, row += 4) {
        const uint32_t four = step[i][lane] ^ flip;
        std::memcpy(row, &four, 4);
      }
    }
  }
};

/// A panel unpacked for the GEMM, with one operand in each byte.
template <class Shape>
struct UnpackedCodes {
  static constexpr int step_quads = Shape::group_quads;
  static constexpr int steps = Shape::groups;

  Words quads[steps * step_quads];

  TENON_INLINE Words quad(int step, int index) const { return quads[step * step_quads + index]; }

  template <class Packed>
  TENON_INLINE void unpack(const Packed& packed) {
    for (int step = 0; step < Packed::steps; ++step) {
      TENON_UNROLL for (int i = 0; i < Packed::step_quads; ++i) {
        quads[step * Packed::step_quads + i] = packed.quad(step, i);
      }
    }
  }

  /// Fills it from `lanes` rows that have one code in each byte.
  template <class Coding>
  TENON_INLINE void transpose(const uint8_t* rows, size_t stride) {
    for (int first = 0; first < steps * step_quads; first += 4) {
      Words four[4];
      load_quads<4>(rows + 4 * first, stride, four);
      TENON_UNROLL for (int i = 0; i < 4; ++i) quads[first + i] =
          operand_for<Shape, Coding>(four[i]);
    }
  }
};

}  // namespace tenon::cpu
