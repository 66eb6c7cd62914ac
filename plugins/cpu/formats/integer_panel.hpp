// One block of `lanes` weight rows in a block encoding: how it is stored, and how it is read.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include <tenon/plugin/decode.hpp>

#include "formats/bit_planes.hpp"
#include "vector.hpp"

namespace tenon::cpu {

template <class Block>
using DotOf = isa::ByteDot<Block::bits, Block::offset>;

/// A block's scales, ready to multiply by.
template <class Block>
struct Factors {
  Floats scale;
  Floats minimum;
  Words group_scales[Block::groups];

  /// Pair 2i holds the minimums of groups 4i and 4i + 2, and pair 2i + 1 those of the other two.
  Words minimum_pairs[Block::groups / 2 + 1];
};

/// The scales of a block with one group: Q4_0, Q5_0, Q8_0.
template <class Block>
struct PlainScales {
  F16 scale[lanes];

  void pack(const Block& block, uint32_t lane) { scale[lane] = {block.scale}; }
  void restore(Block& block, uint32_t lane) const { block.scale = scale[lane].bits; }
  TENON_INLINE void read(Factors<Block>& factors) const { factors.scale = load(scale); }
};

/// A signed byte for each group: Q6_K.
template <class Block>
struct ByteScales {
  LaneWords groups[Block::groups / 4];
  F16 scale[lanes];

  void pack(const Block& block, uint32_t lane) {
    scale[lane] = {block.scale};
    for (int i = 0; i < Block::groups / 4; ++i) {
      std::memcpy(&groups[i][lane], &block.group_scales[4 * i], 4);
    }
  }
  void restore(Block& block, uint32_t lane) const {
    block.scale = scale[lane].bits;
    for (int i = 0; i < Block::groups / 4; ++i) {
      std::memcpy(&block.group_scales[4 * i], &groups[i][lane], 4);
    }
  }
  TENON_INLINE void read(Factors<Block>& factors) const {
    factors.scale = load(scale);
    TENON_UNROLL for (int g = 0; g < Block::groups; ++g) {
      factors.group_scales[g] = DotOf<Block>::template factor<true>(load(groups[g / 4]), g % 4);
    }
  }
};

/// A 6-bit scale and a 6-bit minimum for each of eight groups: Q4_K, Q5_K.
template <class Block>
struct ScalesAndMinimums {
  using Planes = BitPlanes<6>;

  LaneWords groups[Planes::words];  ///< Two quads of scales, then two of minimums.
  F16 scale[lanes];
  F16 minimum[lanes];

  void pack(const Block& block, uint32_t lane) {
    scale[lane] = {block.scale};
    minimum[lane] = {block.minimum};
    uint32_t quads[Planes::quads];
    std::memcpy(quads, block.group_scales.data(), 8);
    std::memcpy(quads + 2, block.group_minimums.data(), 8);
    Planes::pack(quads, groups, lane);
  }
  void restore(Block& block, uint32_t lane) const {
    block.scale = scale[lane].bits;
    block.minimum = minimum[lane].bits;
    uint32_t quads[Planes::quads];
    for (int i = 0; i < Planes::quads; ++i) quads[i] = Planes::quad(groups, i)[lane];
    std::memcpy(block.group_scales.data(), quads, 8);
    std::memcpy(block.group_minimums.data(), quads + 2, 8);
  }
  TENON_INLINE void read(Factors<Block>& factors) const {
    factors.scale = load(scale);
    factors.minimum = load(minimum);
    TENON_UNROLL for (int g = 0; g < Block::groups; ++g) {
      factors.group_scales[g] =
          DotOf<Block>::template factor<false>(Planes::quad(groups, g / 4), g % 4);
    }
    TENON_UNROLL for (int i = 0; i < Block::groups / 2; ++i) {
      factors.minimum_pairs[i] = Planes::quad(groups, 2 + i / 2) >> 8 * (i % 2) & 0x00ff00ff;
    }
  }
};

template <class Block>
using ScalesOf = std::conditional_t<
    Block::groups == 1, PlainScales<Block>,
    std::conditional_t<Block::has_minimums, ScalesAndMinimums<Block>, ByteScales<Block>>>;

template <class Block>
struct PackedPanel {
  using Planes = BitPlanes<Block::bits>;
  static constexpr int group_quads = Block::group / 4;
  static constexpr int group_words = group_quads / Planes::quads * Planes::words;

  ScalesOf<Block> scales;
  LaneWords codes[Block::groups * group_words];

  /// Codes 4 * index to 4 * index + 3 of a group, in each lane.
  TENON_INLINE Words quad(int group, int index) const {
    return Planes::quad(codes + group * group_words + index / Planes::quads * Planes::words,
                        index % Planes::quads);
  }

  void pack(uint32_t lane, const std::byte* source) {
    Block block;
    block.read(reinterpret_cast<const uint8_t*>(source));
    scales.pack(block, lane);
    uint32_t quads[Block::weights / 4];
    std::memcpy(quads, block.codes.data(), sizeof quads);
    for (uint32_t& each : quads) each ^= DotOf<Block>::flip;
    for (int i = 0; i < Block::weights / 4 / Planes::quads; ++i) {
      Planes::pack(quads + i * Planes::quads, codes + i * Planes::words, lane);
    }
  }

  void decode(uint32_t lane, float* out) const {
    Block block;
    scales.restore(block, lane);
    for (int i = 0; i < Block::weights / 4; ++i) {
      const uint32_t four = quad(i / group_quads, i % group_quads)[lane] ^ DotOf<Block>::flip;
      std::memcpy(&block.codes[4 * i], &four, 4);
    }
    plugin::decode_block(block, out);
  }
};

/// A panel with one code to a byte.
template <class Block>
struct UnpackedPanel {
  static constexpr int group_quads = Block::group / 4;

  Words codes[Block::groups][group_quads];

  TENON_INLINE Words quad(int group, int index) const { return codes[group][index]; }

  TENON_INLINE void unpack(const PackedPanel<Block>& packed) {
    for (int group = 0; group < Block::groups; ++group) {
      TENON_UNROLL for (int i = 0; i < group_quads; ++i) codes[group][i] = packed.quad(group, i);
    }
  }
};

}  // namespace tenon::cpu
