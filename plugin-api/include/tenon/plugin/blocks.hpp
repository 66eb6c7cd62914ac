// The block encodings, taken apart into one common form. abi/encodings.md describes the layouts.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include <tenon/abi/encodings.h>

namespace tenon::plugin {

/// Weight i of a block is
///
///     scale * group_scales[g] * (codes[i] - offset) - minimum * group_minimums[g]
///
/// where g = i / group. A block of a single group has no group fields.
template <int Weights, int Group>
struct BlockFields {
  static constexpr int weights = Weights;
  static constexpr int group = Group;
  static constexpr int groups = Weights / Group;

  std::array<uint8_t, Weights> codes;
  std::array<int8_t, groups> group_scales;
  std::array<uint8_t, groups> group_minimums;
  uint16_t scale;    ///< f16.
  uint16_t minimum;  ///< f16.
};

namespace detail {

inline uint16_t read_u16(const uint8_t* bytes) {
  return static_cast<uint16_t>(bytes[0] | bytes[1] << 8);
}

/// `Count` codes from the low halves of the bytes, then as many from the high halves.
template <int Count>
void split_nibbles(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int i = 0; i < Count; ++i) codes[i] = bytes[i] & 15;
  for (int i = 0; i < Count; ++i) codes[Count + i] = bytes[i] >> 4;
}

/// The first 16 bytes of a Q4_K or Q5_K block: two f16s, and sixteen 6-bit numbers.
inline void read_k_header(const uint8_t* block, BlockFields<256, 32>& fields) {
  fields.scale = read_u16(block);
  fields.minimum = read_u16(block + 2);
  for (int g = 0; g < 4; ++g) {
    const uint8_t scale = block[4 + g];
    const uint8_t minimum = block[8 + g];
    const uint8_t later = block[12 + g];
    fields.group_scales[g] = static_cast<int8_t>(scale & 63);
    fields.group_scales[4 + g] = static_cast<int8_t>((later & 15) | (scale >> 6) << 4);
    fields.group_minimums[g] = minimum & 63;
    fields.group_minimums[4 + g] = static_cast<uint8_t>(later >> 4 | (minimum >> 6) << 4);
  }
}

}  // namespace detail

struct BlockQ4_0 : BlockFields<32, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q4_0;
  static constexpr int bytes = 18, bits = 4, offset = 8;
  static constexpr bool has_minimums = false;

  void read(const uint8_t* block) {
    scale = detail::read_u16(block);
    detail::split_nibbles<16>(block + 2, codes.data());
  }
};

struct BlockQ5_0 : BlockFields<32, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q5_0;
  static constexpr int bytes = 22, bits = 5, offset = 16;
  static constexpr bool has_minimums = false;

  void read(const uint8_t* block) {
    scale = detail::read_u16(block);
    detail::split_nibbles<16>(block + 6, codes.data());
    const uint32_t high = detail::read_u16(block + 2) | uint32_t{detail::read_u16(block + 4)} << 16;
    for (int i = 0; i < 32; ++i) codes[i] |= (high >> i & 1) << 4;
  }
};

struct BlockQ8_0 : BlockFields<32, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q8_0;
  static constexpr int bytes = 34, bits = 8, offset = 128;
  static constexpr bool has_minimums = false;

  void read(const uint8_t* __restrict block) {
    scale = detail::read_u16(block);
    for (int i = 0; i < 32; ++i) codes[i] = block[2 + i] ^ 0x80;
  }
};

struct BlockQ4_K : BlockFields<256, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q4_K;
  static constexpr int bytes = 144, bits = 4, offset = 0;
  static constexpr bool has_minimums = true;

  void read(const uint8_t* block) {
    detail::read_k_header(block, *this);
    for (int i = 0; i < 4; ++i) detail::split_nibbles<32>(block + 16 + 32 * i, &codes[64 * i]);
  }
};

struct BlockQ5_K : BlockFields<256, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q5_K;
  static constexpr int bytes = 176, bits = 5, offset = 0;
  static constexpr bool has_minimums = true;

  void read(const uint8_t* __restrict block) {
    detail::read_k_header(block, *this);
    for (int i = 0; i < 4; ++i) detail::split_nibbles<32>(block + 48 + 32 * i, &codes[64 * i]);
    for (int g = 0; g < 8; ++g) {
      for (int i = 0; i < 32; ++i) codes[32 * g + i] |= (block[16 + i] >> g & 1) << 4;
    }
  }
};

struct BlockQ6_K : BlockFields<256, 16> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q6_K;
  static constexpr int bytes = 210, bits = 6, offset = 32;
  static constexpr bool has_minimums = false;

  void read(const uint8_t* __restrict block) {
    for (int half = 0; half < 2; ++half) {
      uint8_t* out = &codes[128 * half];
      detail::split_nibbles<64>(block + 64 * half, out);
      const uint8_t* high = block + 128 + 32 * half;
      for (int i = 0; i < 32; ++i) {
        out[i] |= high[i] << 4 & 0x30;
        out[32 + i] |= high[i] << 2 & 0x30;
        out[64 + i] |= high[i] & 0x30;
        out[96 + i] |= high[i] >> 2 & 0x30;
      }
    }
    std::memcpy(group_scales.data(), block + 192, 16);
    scale = detail::read_u16(block + 208);
  }
};

}  // namespace tenon::plugin
