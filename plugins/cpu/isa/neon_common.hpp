// What both NEON builds have, with the dot product instructions of Armv8.2. avx2_common.hpp and
// avx2.hpp describe each part.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <arm_neon.h>

#include "isa/wide_sums.hpp"

namespace tenon::cpu::isa {

inline constexpr int lanes = 4;

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));

/// There are 32 registers.
inline constexpr int float_tile_vectors = 4, float_tile_rows = 4;

namespace detail {
/// Unlike vld1, this asks for no alignment and no element type.
template <class Value>
Value read(const void* from) {
  Value x;
  std::memcpy(&x, from, sizeof x);
  return x;
}
inline uint8x8_t four_bytes(const void* from) { return vcreate_u8(read<uint32_t>(from)); }
}  // namespace detail

inline Floats splat(float x) { return vdupq_n_f32(x); }
inline Words splat(uint32_t x) { return vdupq_n_u32(x); }

inline Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

inline Floats load_f16(const void* from) { return vcvt_f32_f16(detail::read<float16x4_t>(from)); }

inline Floats load_bf16(const void* from) {
  return vreinterpretq_f32_u32(vshll_n_u16(detail::read<uint16x4_t>(from), 16));
}

inline Floats load_int8(const void* from) {
  const int16x8_t halves = vmovl_s8(vreinterpret_s8_u8(detail::four_bytes(from)));
  return vcvtq_f32_s32(vmovl_s16(vget_low_s16(halves)));
}

inline Words load_uint8(const uint8_t* from) {
  return vmovl_u16(vget_low_u16(vmovl_u8(detail::four_bytes(from))));
}

inline constexpr float e4m3_unit = 256;
inline std::array<Floats, 2> load_e4m3(const uint8_t* from) {
  const uint16x8_t moved = vreinterpretq_u16_s16(vshll_n_s8(detail::read<int8x8_t>(from), 7));
  const float16x8_t halves = vreinterpretq_f16_u16(moved ^ ((moved + 0x80) & 0x4000));
  return {vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)};
}

inline void store_f16(void* to, Floats x) {
  const float16x4_t halves = vcvt_f16_f32(x);
  std::memcpy(to, &halves, sizeof halves);
}

inline void store_int8(int8_t* to, Floats x) {
  const int16x4_t halves = vmovn_s32(vcvtnq_s32_f32(x));
  const uint32_t four =
      vget_lane_u32(vreinterpret_u32_s8(vmovn_s16(vcombine_s16(halves, halves))), 0);
  std::memcpy(to, &four, sizeof four);
}

inline uint32_t largest_lane(Words x) { return vmaxvq_u32(x); }

inline void load_columns(const void* rows, size_t stride, Words* columns) {
  const auto row = [&](size_t index) {
    return detail::read<uint32x4_t>(static_cast<const char*>(rows) + index * stride);
  };
  const uint32x4_t a = row(0), b = row(1), c = row(2), d = row(3);
  const uint32x4_t ac_low = vzip1q_u32(a, c), ac_high = vzip2q_u32(a, c);
  const uint32x4_t bd_low = vzip1q_u32(b, d), bd_high = vzip2q_u32(b, d);
  columns[0] = vzip1q_u32(ac_low, bd_low);
  columns[1] = vzip2q_u32(ac_low, bd_low);
  columns[2] = vzip1q_u32(ac_high, bd_high);
  columns[3] = vzip2q_u32(ac_high, bd_high);
}

inline Words look_up(const uint8_t* table, Words bytes) {
  return vreinterpretq_u32_u8(vqtbl1q_u8(vld1q_u8(table), vreinterpretq_u8_u32(bytes)));
}

inline void look_up_nibbles(const int8_t* table, const uint8_t* pairs, int8_t* low, int8_t* high) {
  const int8x16_t entries = vld1q_s8(table);
  const uint8x16_t both = vld1q_u8(pairs);
  vst1q_s8(low, vqtbl1q_s8(entries, both & 0x0f));
  vst1q_s8(high, vqtbl1q_s8(entries, both >> 4));
}

inline Ints dot_pairs(Ints total, Words a, Words b) {
  const int16x8_t x = vreinterpretq_s16_u32(a), y = vreinterpretq_s16_u32(b);
  return total + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

/// As dot_pairs(), for a long run. The two products of a lane stay apart until the end.
struct PairSum {
  int32x4_t low{}, high{};

  void add(Words a, Words b) {
    const int16x8_t x = vreinterpretq_s16_u32(a), y = vreinterpretq_s16_u32(b);
    low = vmlal_s16(low, vget_low_s16(x), vget_low_s16(y));
    high = vmlal_high_s16(high, x, y);
  }
  Ints total() const { return vpaddq_s32(low, high); }
};

template <class Vector>
Vector pinned(Vector sum) {
  asm("" : "+w"(sum));
  return sum;
}

/// sdot takes signed codes. Codes below 128 need no change, and 8-bit ones have their offset
/// removed.
template <int Highest, int Offset>
struct SignedDot : WideSums<Words, Ints> {
  static constexpr bool is_full = Highest > 127;
  static_assert(!is_full || Offset == 128);

  static constexpr uint32_t flip = is_full ? 0x80808080 : 0;
  static constexpr bool has_seed = !is_full && Offset != 0;

  static uint32_t seed(const int8_t* activations, int quads) {
    return wide_seed(activations, quads, Offset);
  }

  static Words step(Words sum, Words codes, Words activations) {
    return vreinterpretq_u32_s32(vdotq_s32(vreinterpretq_s32_u32(sum), vreinterpretq_s8_u32(codes),
                                           vreinterpretq_s8_u32(activations)));
  }
};

}  // namespace tenon::cpu::isa
