// The common form of a quantized block. blocks.hpp and lattices.hpp unpack GGUF's blocks into it.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include <tenon/codec/half.hpp>

namespace tenon::codec {

/// Weight i of a block is
///
///     scale_of(g) * (level_of(codes[i]) - offset) - minimum_of(g)
///
/// where g = i / group. An encoding derives from this, redefines what differs, and adds:
///
/// - `encoding` and `bytes`: its name, and the size of a block;
/// - `highest` and `offset`: the highest level, and the level that stands for zero;
/// - `read(block)`, which fills the fields.
template <int Weights, int Group>
struct BlockFields {
  static constexpr int weights = Weights;
  static constexpr int group = Group;
  static constexpr int groups = Weights / Group;
  static constexpr bool has_minimums = false;
  static constexpr int group_scale_bits =
      8;  ///< Group scales are signed unless there are minimums.

  alignas(32) std::array<uint8_t, Weights> codes;
  std::array<int8_t, groups> group_scales;  ///< Unused in a block of a single group.
  std::array<uint8_t, groups> group_minimums;
  uint16_t scale;    ///< f16.
  uint16_t minimum;  ///< f16.

  static int level_of(uint8_t code) { return code; }

  float scale_of(int g) const {
    return groups > 1 ? f16_to_f32(scale) * static_cast<float>(group_scales[g]) : f16_to_f32(scale);
  }
  float minimum_of(int g) const {
    return f16_to_f32(minimum) * (groups > 1 ? static_cast<float>(group_minimums[g]) : 1.0F);
  }
};

/// Dequantizes a block into `Block::weights` floats.
template <class Block>
void decode_block(const Block& block, float* out) {
  for (int g = 0; g < Block::groups; ++g) {
    const float scale = block.scale_of(g);
    const float minimum = Block::has_minimums ? block.minimum_of(g) : 0;
    for (int i = g * Block::group; i < (g + 1) * Block::group; ++i) {
      out[i] =
          scale * static_cast<float>(Block::level_of(block.codes[i]) - Block::offset) - minimum;
    }
  }
}

/// An unaligned load. The encodings, and the machines that Tenon runs on, are little-endian.
template <class Number>
Number read_number(const void* bytes) {
  Number number;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

namespace detail {

/// For each byte, a word whose byte i is all ones if bit i is set.
inline constexpr auto byte_masks = [] {
  std::array<uint64_t, 256> masks{};
  for (unsigned bits = 1; bits < masks.size(); ++bits) {
    masks[bits] = masks[bits >> 1] << 8 | (bits & 1) * 0xff;
  }
  return masks;
}();

constexpr uint64_t in_eight_bytes(uint64_t byte) { return byte * 0x0101010101010101; }

}  // namespace detail

/// Widens eight 4-bit numbers to a byte each, from the lowest up.
inline uint64_t spread_nibbles(uint32_t nibbles) {
  uint64_t spread = nibbles;
  spread = (spread | spread << 16) & 0x0000ffff0000ffff;
  spread = (spread | spread << 8) & 0x00ff00ff00ff00ff;
  return (spread | spread << 4) & detail::in_eight_bytes(15);
}

}  // namespace tenon::codec
