// Lossless ways to store narrow codes so that a few shifts and masks recover them. A quad is four
// codes, one in each byte of a 32-bit word; `quads` of them fit in `words` words.
#pragma once

#include <cstddef>
#include <cstdint>

#include "vector.hpp"

namespace tenon::cpu {

/// One word for each lane.
using LaneWords = uint32_t[lanes];

constexpr uint32_t in_each_byte(uint32_t byte) { return byte * 0x01010101; }

/// `Count` quads from each of `lanes` rows of bytes.
template <int Count>
TENON_INLINE void load_quads(const void* rows, size_t stride, Words* quads) {
  static_assert(Count % 4 == 0);
  TENON_UNROLL for (int i = 0; i < Count; i += 4) {
    isa::load_columns(static_cast<const char*>(rows) + 4 * i, stride, quads + i);
  }
}

/// For widths that divide 8, the codes of several quads share each byte.
template <int Bits>
struct BitPlanes {
  static_assert(8 % Bits == 0);
  static constexpr int quads = 8 / Bits, words = 1;

  TENON_INLINE static void pack(const Words* quad, LaneWords* out) {
    Words word{};
    TENON_UNROLL for (int i = 0; i < quads; ++i) word |= quad[i] << Bits * i;
    store(out[0], word);
  }
  TENON_INLINE static Words quad(const LaneWords* in, int index) {
    return load(in[0]) >> Bits * index & in_each_byte((1 << Bits) - 1);
  }
};

/// Six quads lie whole, two to a word. The spare bits of the first two words hold the low bits of
/// the other two quads, and those of the third their top ones.
template <>
struct BitPlanes<3> {
  static constexpr int quads = 8, words = 3;

  TENON_INLINE static void pack(const Words* quad, LaneWords* out) {
    const Words spares[words] = {
        quad[6] & in_each_byte(3), quad[7] & in_each_byte(3),
        (quad[6] >> 2 & in_each_byte(1)) | (quad[7] >> 1 & in_each_byte(2))};
    TENON_UNROLL for (int i = 0; i < words; ++i) {
      store(out[i], quad[2 * i] | quad[2 * i + 1] << 3 | spares[i] << 6);
    }
  }
  TENON_INLINE static Words quad(const LaneWords* in, int index) {
    if (index < 6) return load(in[index / 2]) >> index % 2 * 3 & in_each_byte(7);
    return (load(in[index - 6]) >> 6 & in_each_byte(3)) |
           (load(in[2]) >> (index - 2) & in_each_byte(4));
  }
};

/// Four words of low halves, and one of top bits.
template <>
struct BitPlanes<5> {
  static constexpr int quads = 8, words = 5;

  TENON_INLINE static void pack(const Words* quad, LaneWords* out) {
    constexpr uint32_t low = in_each_byte(0x0f);
    TENON_UNROLL for (int i = 0; i < 4; ++i) {
      store(out[i], (quad[2 * i] & low) | (quad[2 * i + 1] & low) << 4);
    }
    Words top{};
    TENON_UNROLL for (int i = 0; i < quads; ++i) top |= (quad[i] >> 4 & in_each_byte(1)) << i;
    store(out[4], top);
  }
  TENON_INLINE static Words quad(const LaneWords* in, int index) {
    const Words top = index < 4 ? load(in[4]) << (4 - index) : load(in[4]) >> (index - 4);
    return BitPlanes<4>::quad(in + index / 2, index % 2) | (top & in_each_byte(0x10));
  }
};

/// Three quads lie whole in the low bits, and the fourth is spread over their spare ones.
template <>
struct BitPlanes<6> {
  static constexpr int quads = 4, words = 3;
  static constexpr uint32_t spare = in_each_byte(0xc0);

  TENON_INLINE static void pack(const Words* quad, LaneWords* out) {
    TENON_UNROLL for (int i = 0; i < 3; ++i)
        store(out[i], quad[i] | (quad[3] << (2 + 2 * i) & spare));
  }
  TENON_INLINE static Words quad(const LaneWords* in, int index) {
    if (index < 3) return load(in[index]) & ~spare;
    return (load(in[0]) & spare) >> 2 | (load(in[1]) & spare) >> 4 | (load(in[2]) & spare) >> 6;
  }
};

/// `Quads` quads in each lane, which are a whole number of planes.
template <int Bits, int Quads>
struct PackedQuads {
  using Planes = BitPlanes<Bits>;
  static_assert(Quads % Planes::quads == 0);

  LaneWords words[Quads / Planes::quads][Planes::words];

  TENON_INLINE void pack(const Words* quads) {
    TENON_UNROLL for (int i = 0; i < Quads / Planes::quads; ++i) {
      Planes::pack(quads + i * Planes::quads, words[i]);
    }
  }
  TENON_INLINE Words operator[](int index) const {
    return Planes::quad(words[index / Planes::quads], index % Planes::quads);
  }
};

}  // namespace tenon::cpu
