// GGUF's blocks with a code for each weight: Q2_0 to Q8_0, the k-quants, IQ4, MXFP4 and NVFP4.
// abi/encodings.md describes the layouts.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include <tenon/abi/codebooks.h>
#include <tenon/abi/encodings.h>
#include <tenon/codec/block_fields.hpp>

namespace tenon::codec {
namespace detail {

/// Unpacks `Count` codes from the low nibbles of the bytes, then as many from the high nibbles.
template <int Count>
void deinterleave_nibbles(const uint8_t* bytes, uint8_t* codes) {
  // Spelled out in vectors: g++ makes ten times slower code of a short loop over bytes.
  using Words = uint64_t __attribute__((vector_size(16)));
  constexpr int step = std::min<int>(Count, sizeof(Words));
  for (int i = 0; i < Count; i += step) {
    Words both{};
    std::memcpy(&both, bytes + i, step);
    const Words low = both & in_eight_bytes(15);
    const Words high = both >> 4 & in_eight_bytes(15);
    std::memcpy(codes + i, &low, step);
    std::memcpy(codes + Count + i, &high, step);
  }
}

/// The 32 codes of a Q5_0 or Q5_1 block: a word of top bits, and then the low halves.
inline void read_five_bit_codes(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int i = 0; i < 4; ++i) {
    const uint64_t low = read_number<uint64_t>(bytes + 4 + i % 2 * 8) >> i / 2 * 4;
    const uint64_t eight = (low & in_eight_bytes(15)) | (byte_masks[bytes[i]] & in_eight_bytes(16));
    std::memcpy(codes + 8 * i, &eight, sizeof eight);
  }
}

/// The low two bits of the 256 codes of a Q2_K or Q3_K block.
inline void read_two_bit_codes(const uint8_t* __restrict bytes, uint8_t* __restrict codes) {
  for (int half = 0; half < 2; ++half, bytes += 32, codes += 128) {
    for (int i = 0; i < 32; ++i) {
      codes[i] = bytes[i] & 3;
      codes[32 + i] = bytes[i] >> 2 & 3;
      codes[64 + i] = bytes[i] >> 4 & 3;
      codes[96 + i] = bytes[i] >> 6;
    }
  }
}

/// Sets the bit `Top` of each of 256 codes from bit i / 32 of `high[i % 32]`.
template <uint8_t Top>
void add_top_bits(const uint8_t* __restrict high, uint8_t* __restrict codes) {
  for (int g = 0; g < 8; ++g) {
    const auto bit = static_cast<uint8_t>(1 << g);
    for (int i = 0; i < 32; ++i) codes[32 * g + i] |= (high[i] & bit) != 0 ? Top : 0;
  }
}

/// The sixteen 6-bit scales of a Q3_K block, less 32, eight at a time. Their low four bits are a
/// run of 8 bytes, and their top two a run of 4.
inline void read_q3_k_scales(const uint8_t* __restrict bytes, int8_t* __restrict scales) {
  auto lows = read_number<uint64_t>(bytes);
  const uint64_t top_run = read_number<uint32_t>(bytes + 8);
  uint64_t tops = top_run | top_run >> 2 << 32;
  for (int first = 0; first < 16; first += 8, lows >>= 4, tops >>= 4) {
    const uint64_t stored = (lows & in_eight_bytes(15)) + 16 * (tops & in_eight_bytes(3));
    // Subtracts from each byte, with no borrow from the next.
    const uint64_t eight = (stored + in_eight_bytes(0x80 - 32)) ^ in_eight_bytes(0x80);
    std::memcpy(scales + first, &eight, sizeof eight);
  }
}

/// The first 16 bytes of a Q4_K or Q5_K block: two f16s, and sixteen 6-bit numbers.
inline void read_k_header(const uint8_t* block, BlockFields<256, 32>& fields) {
  fields.scale = read_number<uint16_t>(block);
  fields.minimum = read_number<uint16_t>(block + 2);
  const auto later = read_number<uint32_t>(block + 12);
  const auto unpack = [](uint32_t first, uint32_t low_halves) {
    return (first & 0x3f3f3f3f) | uint64_t{(low_halves & 0x0f0f0f0f) | (first >> 2 & 0x30303030)}
                                      << 32;
  };
  fields.group_scales =
      std::bit_cast<std::array<int8_t, 8>>(unpack(read_number<uint32_t>(block + 4), later));
  fields.group_minimums =
      std::bit_cast<std::array<uint8_t, 8>>(unpack(read_number<uint32_t>(block + 8), later >> 4));
}

/// Reads an f16 and negates it: Q4_1 and Q5_1 add their minimum, but BlockFields subtracts it.
inline uint16_t read_negated(const uint8_t* half) { return read_number<uint16_t>(half) ^ 0x8000; }

}  // namespace detail

struct BlockQ2_0 : BlockFields<64, 64> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q2_0;
  static constexpr int bytes = 18, highest = 3, offset = 1;

  void read(const uint8_t* __restrict block) {
    scale = read_number<uint16_t>(block);
    for (int i = 0; i < weights; ++i) codes[i] = block[2 + i / 4] >> i % 4 * 2 & 3;
  }
};

struct BlockQ4_0 : BlockFields<32, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q4_0;
  static constexpr int bytes = 18, highest = 15, offset = 8;

  void read(const uint8_t* block) {
    scale = read_number<uint16_t>(block);
    detail::deinterleave_nibbles<16>(block + 2, codes.data());
  }
};

struct BlockQ4_1 : BlockFields<32, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q4_1;
  static constexpr int bytes = 20, highest = 15, offset = 0;
  static constexpr bool has_minimums = true;

  void read(const uint8_t* block) {
    scale = read_number<uint16_t>(block);
    minimum = detail::read_negated(block + 2);
    detail::deinterleave_nibbles<16>(block + 4, codes.data());
  }
};

struct BlockQ5_0 : BlockFields<32, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q5_0;
  static constexpr int bytes = 22, highest = 31, offset = 16;

  void read(const uint8_t* block) {
    scale = read_number<uint16_t>(block);
    detail::read_five_bit_codes(block + 2, codes.data());
  }
};

struct BlockQ5_1 : BlockFields<32, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q5_1;
  static constexpr int bytes = 24, highest = 31, offset = 0;
  static constexpr bool has_minimums = true;

  void read(const uint8_t* block) {
    scale = read_number<uint16_t>(block);
    minimum = detail::read_negated(block + 2);
    detail::read_five_bit_codes(block + 4, codes.data());
  }
};

struct BlockQ8_0 : BlockFields<32, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q8_0;
  static constexpr int bytes = 34, highest = 255, offset = 128;

  void read(const uint8_t* __restrict block) {
    scale = read_number<uint16_t>(block);
    for (int i = 0; i < 32; ++i) codes[i] = block[2 + i] ^ 0x80;
  }
};

struct BlockQ2_K : BlockFields<256, 16> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q2_K;
  static constexpr int bytes = 84, highest = 3, offset = 0, group_scale_bits = 4;
  static constexpr bool has_minimums = true;

  void read(const uint8_t* __restrict block) {
    for (int g = 0; g < groups; ++g) group_scales[g] = static_cast<int8_t>(block[g] & 15);
    for (int g = 0; g < groups; ++g) group_minimums[g] = block[g] >> 4;
    detail::read_two_bit_codes(block + 16, codes.data());
    scale = read_number<uint16_t>(block + 80);
    minimum = read_number<uint16_t>(block + 82);
  }
};

struct BlockQ3_K : BlockFields<256, 16> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q3_K;
  static constexpr int bytes = 110, highest = 7, offset = 4, group_scale_bits = 6;

  void read(const uint8_t* __restrict block) {
    detail::read_two_bit_codes(block + 32, codes.data());
    detail::add_top_bits<4>(block, codes.data());
    detail::read_q3_k_scales(block + 96, group_scales.data());
    scale = read_number<uint16_t>(block + 108);
  }
};

struct BlockQ4_K : BlockFields<256, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q4_K;
  static constexpr int bytes = 144, highest = 15, offset = 0, group_scale_bits = 6;
  static constexpr bool has_minimums = true;

  void read(const uint8_t* block) {
    detail::read_k_header(block, *this);
    for (int i = 0; i < 4; ++i)
      detail::deinterleave_nibbles<32>(block + 16 + 32 * i, &codes[64 * i]);
  }
};

struct BlockQ5_K : BlockFields<256, 32> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q5_K;
  static constexpr int bytes = 176, highest = 31, offset = 0, group_scale_bits = 6;
  static constexpr bool has_minimums = true;

  void read(const uint8_t* __restrict block) {
    detail::read_k_header(block, *this);
    for (int i = 0; i < 4; ++i)
      detail::deinterleave_nibbles<32>(block + 48 + 32 * i, &codes[64 * i]);
    detail::add_top_bits<16>(block + 16, codes.data());
  }
};

struct BlockQ6_K : BlockFields<256, 16> {
  static constexpr std::string_view encoding = TENON_ENCODING_Q6_K;
  static constexpr int bytes = 210, highest = 63, offset = 32;

  void read(const uint8_t* __restrict block) {
    for (int half = 0; half < 2; ++half) {
      uint8_t* out = &codes[128 * half];
      detail::deinterleave_nibbles<64>(block + 64 * half, out);
      const uint8_t* high = block + 128 + 32 * half;
      for (int i = 0; i < 32; ++i) {
        out[i] |= high[i] << 4 & 0x30;
        out[32 + i] |= high[i] << 2 & 0x30;
        out[64 + i] |= high[i] & 0x30;
        out[96 + i] |= high[i] >> 2 & 0x30;
      }
    }
    std::memcpy(group_scales.data(), block + 192, 16);
    scale = read_number<uint16_t>(block + 208);
  }
};

/// A block whose 4-bit codes index a codebook of non-uniform levels, which lie within ±Offset.
template <int Weights, int Group, const int8_t (&Signed)[16], int Offset, int Highest>
struct CodebookFields : BlockFields<Weights, Group> {
  static constexpr int highest = Highest, offset = Offset;
  static constexpr auto levels = [] {
    std::array<uint8_t, 16> raised{};
    for (size_t i = 0; i < raised.size(); ++i) raised[i] = Signed[i] + Offset;
    return raised;
  }();

  static int level_of(uint8_t code) { return levels[code]; }
};

struct BlockIQ4_NL : CodebookFields<32, 32, tenon_iq4_levels, 128, 255> {
  static constexpr std::string_view encoding = TENON_ENCODING_IQ4_NL;
  static constexpr int bytes = 18;

  void read(const uint8_t* block) {
    scale = read_number<uint16_t>(block);
    detail::deinterleave_nibbles<16>(block + 2, codes.data());
  }
};

struct BlockIQ4_XS : CodebookFields<256, 32, tenon_iq4_levels, 128, 255> {
  static constexpr std::string_view encoding = TENON_ENCODING_IQ4_XS;
  static constexpr int bytes = 136;

  void read(const uint8_t* __restrict block) {
    scale = read_number<uint16_t>(block);
    const auto high = read_number<uint16_t>(block + 2);
    const auto low = read_number<uint32_t>(block + 4);
    for (int g = 0; g < groups; ++g) {
      group_scales[g] = static_cast<int8_t>(((low >> 4 * g & 15) | (high >> 2 * g & 3) << 4) - 32);
      detail::deinterleave_nibbles<16>(block + 8 + 16 * g, &codes[32 * g]);
    }
  }
};

struct BlockMXFP4 : CodebookFields<32, 32, tenon_fp4_levels, 12, 24> {
  static constexpr std::string_view encoding = TENON_ENCODING_MXFP4;
  static constexpr int bytes = 17;

  uint8_t exponent;  ///< The block's E8M0 scale, in place of `scale`.

  void read(const uint8_t* block) {
    exponent = block[0];
    detail::deinterleave_nibbles<16>(block + 1, codes.data());
  }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): as BlockFields asks.
  float scale_of(int /*g*/) const { return halved_e8m0_scales[exponent]; }
};

struct BlockNVFP4 : CodebookFields<64, 16, tenon_fp4_levels, 12, 24> {
  static constexpr std::string_view encoding = TENON_ENCODING_NVFP4;
  static constexpr int bytes = 36;

  std::array<float, groups> float_scales;  ///< In place of `scale` and `group_scales`.

  void read(const uint8_t* __restrict block) {
    for (int g = 0; g < groups; ++g) {
      float_scales[g] = block[g] == 0x7f ? 0 : e4m3_magnitudes[block[g] & 0x7f] / 2;
      detail::deinterleave_nibbles<8>(block + 4 + 8 * g, &codes[16 * g]);
    }
  }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): as BlockFields asks.
  float scale_of(int g) const { return float_scales[g]; }
};

}  // namespace tenon::codec
