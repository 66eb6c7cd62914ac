// Lossless ways to store narrow codes so that a few shifts and masks recover them. A quad is four
// codes, one in each byte of a 32-bit word; `quads` of them fit in `words` words.
#pragma once

#include <cstdint>

#include "vector.hpp"

namespace tenon::cpu {

/// One word for each lane.
using LaneWords = uint32_t[lanes];

constexpr uint32_t in_each_byte(uint32_t byte) { return byte * 0x01010101; }

template <int Bits>
struct BitPlanes;

template <>
struct BitPlanes<8> {
  static constexpr int quads = 1, words = 1;

  static void pack(const uint32_t* quad, LaneWords* out, uint32_t lane) { out[0][lane] = quad[0]; }
  TENON_INLINE static Words quad(const LaneWords* in, int /*index*/) { return load(in[0]); }
};

template <>
struct BitPlanes<4> {
  static constexpr int quads = 2, words = 1;

  static void pack(const uint32_t* quad, LaneWords* out, uint32_t lane) {
    out[0][lane] = quad[0] | quad[1] << 4;
  }
  TENON_INLINE static Words quad(const LaneWords* in, int index) {
    return load(in[0]) >> 4 * index & in_each_byte(0x0f);
  }
};

/// Four words of low halves, and one of top bits.
template <>
struct BitPlanes<5> {
  static constexpr int quads = 8, words = 5;

  static void pack(const uint32_t* quad, LaneWords* out, uint32_t lane) {
    constexpr uint32_t low = in_each_byte(0x0f);
    for (int i = 0; i < 4; ++i) out[i][lane] = (quad[2 * i] & low) | (quad[2 * i + 1] & low) << 4;
    uint32_t top = 0;
    for (int i = 0; i < quads; ++i) top |= (quad[i] >> 4 & in_each_byte(1)) << i;
    out[4][lane] = top;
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

  static void pack(const uint32_t* quad, LaneWords* out, uint32_t lane) {
    for (int i = 0; i < 3; ++i) out[i][lane] = quad[i] | (quad[3] << (2 + 2 * i) & spare);
  }
  TENON_INLINE static Words quad(const LaneWords* in, int index) {
    if (index < 3) return load(in[index]) & ~spare;
    return (load(in[0]) & spare) >> 2 | (load(in[1]) & spare) >> 4 | (load(in[2]) & spare) >> 6;
  }
};

}  // namespace tenon::cpu
