// Dequantizes weights in registers. With a constant layout, the compiler removes every branch.
#pragma once

#include "kernels/block.hpp"
#include "kernels/layout.hpp"

namespace tenon {
namespace gpu {

/// Replaces each byte of a quad, which is below 16, by that byte of the table.
TENON_DEVICE uint32_t look_up(Chunk table, uint32_t quad) {
  const uint32_t low_bits = quad & in_each_byte(7);
  const uint32_t is_upper = (quad >> 3 & in_each_byte(1)) * 0xff;
  return (select_bytes(table.x, table.y, low_bits) & ~is_upper) |
         (select_bytes(table.z, table.w, low_bits) & is_upper);
}

/// The signed levels of 32 weights.
struct Run {
  uint32_t quads[run_quads];
};

/// A weight is factor * level - minimum. If it has a zero point, the minimum is factor * zero.
struct Scale {
  float factor;
  float minimum;
  float zero;
};

struct EightWeights {
  float values[8];
};

/// One row's part of a panel.
class Panel {
 public:
  TENON_DEVICE Panel(Layout layout, DeviceMatrix matrix, uint32_t panels, uint32_t row,
                     uint32_t panel)
      : layout_(layout), spans_(uint32_t(matrix.spans)) {
    const uint64_t index = uint64_t(row / strip_rows) * panels + panel;
    const uint64_t start = matrix.address + index * panel_bytes(layout, spans_);
    chunks_ = Pointer<Chunk>{start} + row % strip_rows;
    words_ = Pointer<uint32_t>{start + code_bytes(layout)} + row % strip_rows;
  }

  TENON_DEVICE Run run(uint32_t index) const {
    Run levels = plane(0, layout_.low_bits, index);
    if (layout_.high_bits != 0) {
      const Run high = plane(plane_chunks(layout_.low_bits), layout_.high_bits, index);
      TENON_UNROLL for (uint32_t q = 0; q < run_quads; ++q) {
        levels.quads[q] |= high.quads[q] << layout_.low_bits;
      }
    }
    // NOLINTNEXTLINE(modernize-loop-convert): an index needs no address space.
    TENON_UNROLL for (uint32_t q = 0; q < run_quads; ++q) {
      levels.quads[q] = levels_of(levels.quads[q]);
    }
    return levels;
  }

  /// The scale of the group that holds this column.
  TENON_DEVICE Scale scale(uint32_t column) const {
    const uint32_t g = layout_.group == run_columns ? column / run_columns : column / 16;
    const uint32_t group_words = layout_.group == run_columns ? 2 : 4;
    const bool has_minimums = layout_.has_minimums;
    switch (layout_.scales) {
      case Scales::halves: return {f16(g), has_minimums ? f16(panel_runs + g) : 0, 0};
      case Scales::bytes:
        return {f16(0) * float(signed_byte_of(word(1 + g / 4), g % 4)),
                has_minimums ? f16(1) * float(byte(1 + group_words, g)) : 0, 0};
      case Scales::nibbles:
        return {f16(0) * float(byte(1, g) & 15), f16(1) * float(byte(1, g) >> 4), 0};
      case Scales::powers: return {halved_e8m0(byte(0, g)), 0, 0};
      default: {
        const uint32_t span = column * spans_ / panel_columns;
        const float factor = float_of(word(span));
        if (!has_minimums) return {factor, 0, 0};
        const float zero = float(byte(spans_, span)) - (layout_.low_bits == 8 ? 128.0F : 0.0F);
        return {factor, factor * zero, zero};
      }
    }
  }

  /// The weights of a float layout, from a column that is a multiple of 8.
  TENON_DEVICE EightWeights eight(uint32_t column) const {
    const uint32_t first = column * layout_.low_bits / 8 / chunk_bytes;
    const Chunk bits = chunk(first);
    EightWeights result;
    if (layout_.codes == Codes::f32) {
      const Chunk more = chunk(first + 1);
      TENON_UNROLL for (uint32_t i = 0; i < 8; ++i) {
        result.values[i] = float_of(word_of(i < 4 ? bits : more, i % 4));
      }
    } else if (layout_.codes == Codes::e4m3) {
      const float factor = scale(column).factor;
      TENON_UNROLL for (uint32_t i = 0; i < 8; ++i) {
        result.values[i] = factor * e4m3(byte_of(word_of(bits, column % 16 / 4 + i / 4), i % 4));
      }
    } else {
      TENON_UNROLL for (uint32_t i = 0; i < 8; ++i) {
        const uint32_t own = word_of(bits, i / 2) >> i % 2 * 16 & 0xffff;
        result.values[i] = layout_.codes == Codes::f16 ? from_f16(own) : float_of(own << 16);
      }
    }
    return result;
  }

 private:
  TENON_DEVICE Chunk chunk(uint32_t index) const { return chunks_[index * strip_rows]; }
  TENON_DEVICE uint32_t word(uint32_t index) const { return words_[index * strip_rows]; }
  TENON_DEVICE float f16(uint32_t index) const {
    return from_f16(word(index / 2) >> index % 2 * 16 & 0xffff);
  }
  TENON_DEVICE uint32_t byte(uint32_t first_word, uint32_t index) const {
    return byte_of(word(first_word + index / 4), index % 4);
  }

  /// 2^(e - 128) may be subnormal, so it is the exact product of two powers that are not.
  TENON_DEVICE static float halved_e8m0(uint32_t e) {
    return float_of((e / 2 + (127 - 64)) << 23) * float_of((e - e / 2 + (127 - 64)) << 23);
  }

  TENON_DEVICE static float e4m3(uint32_t code) {
    if ((code & 0x7f) == 0x7f) return float_of(0x7fc00000);
    return from_f16((code & 0x80) << 8 | (code & 0x7f) << 7) * 256;
  }

  template <uint32_t Bits>
  TENON_DEVICE Run plane(uint32_t first_chunk, uint32_t index) const {
    const Chunk first = chunk(first_chunk + index * Bits / 4);
    const Chunk second = Bits == 8 ? chunk(first_chunk + 2 * index + 1) : first;
    Run codes;
    TENON_UNROLL for (uint32_t q = 0; q < run_quads; ++q) {
      const uint32_t all = word_of(q < 4 ? first : second, (index * Bits + q % Bits) % 4);
      codes.quads[q] = all >> q / Bits * Bits & in_each_byte((1U << Bits) - 1);
    }
    return codes;
  }

  TENON_DEVICE Run plane(uint32_t first_chunk, uint32_t bits, uint32_t index) const {
    if (bits == 1) return plane<1>(first_chunk, index);
    if (bits == 2) return plane<2>(first_chunk, index);
    return bits == 4 ? plane<4>(first_chunk, index) : plane<8>(first_chunk, index);
  }

  TENON_DEVICE uint32_t levels_of(uint32_t codes) const {
    // tenon_iq4_levels and tenon_fp4_levels, four to a word.
    if (layout_.codes == Codes::iq4) {
      return look_up(Chunk{0xbfad9881, 0xf6eaddcf, 0x26190d01, 0x71594535}, codes);
    }
    if (layout_.codes == Codes::fp4) {
      return look_up(Chunk{0x03020100, 0x0c080604, 0xfdfeff00, 0xf4f8fafc}, codes);
    }
    if (layout_.offset == 0) return codes;
    // Subtracts from each byte, with no borrow from the next.
    return (codes + in_each_byte(0x80 - layout_.offset)) ^ in_each_byte(0x80);
  }

  Layout layout_;
  uint32_t spans_;
  Pointer<Chunk> chunks_;
  Pointer<uint32_t> words_;
};

}  // namespace gpu
}  // namespace tenon
