// How the scales of one GGUF block of `lanes` rows are stored. pack() takes a block for each lane.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <tenon/plugin/blocks.hpp>

#include "formats/bit_planes.hpp"
#include "formats/integer_shape.hpp"
#include "vector.hpp"

namespace tenon::cpu {

template <class Block>
concept HasFloatScales = requires(Block block) { block.float_scales; };

template <class Block>
using ShapeOf = IntegerShape<Block::weights, Block::group, Block::highest, Block::offset,
                             Block::has_minimums, (Block::groups > 1 && !HasFloatScales<Block>)>;

/// The f16 scale of the whole block, and its minimum if it has one.
template <class Block>
struct HalfScales {
  F16 halves[Block::has_minimums ? 2 : 1][lanes];

  TENON_INLINE void pack(const Block* blocks) {
    for (int lane = 0; lane < lanes; ++lane) {
      halves[0][lane] = {blocks[lane].scale};
      if constexpr (Block::has_minimums) halves[1][lane] = {blocks[lane].minimum};
    }
  }
  void restore(Block& block, uint32_t lane) const {
    block.scale = halves[0][lane].bits;
    if constexpr (Block::has_minimums) block.minimum = halves[1][lane].bits;
  }
  TENON_INLINE void read(Factors<ShapeOf<Block>>& factors) const {
    factors.scales[0] = load(halves[0]);
    if constexpr (requires { Block::scale_unit; }) factors.scales[0] *= Block::scale_unit;
    if constexpr (Block::has_minimums) factors.minimums[0] = load(halves[1]);
  }
};

/// A k-quant's scales: the block's f16 scale and minimum, and each group's integer multiples of
/// them.
template <class Block>
struct GroupScales {
  static constexpr int bits = Block::group_scale_bits;
  static constexpr int scale_quads = Block::groups / 4;
  static constexpr int quad_count = Block::has_minimums ? 2 * scale_quads : scale_quads;
  static constexpr bool is_signed = !Block::has_minimums;

  PackedQuads<bits, quad_count> quads;  ///< The scales, and then the minimums.
  HalfScales<Block> whole;

  TENON_INLINE void pack(const Block* blocks) {
    whole.pack(blocks);
    Words wide[round_up(quad_count, 4)];
    load_quads<round_up(quad_count, 4)>(reinterpret_cast<const char*>(blocks) + start,
                                        sizeof(Block), wide);
    TENON_UNROLL for (int i = 0; i < quad_count; ++i) wide[i] &= in_each_byte((1 << bits) - 1);
    quads.pack(wide);
  }
  void restore(Block& block, uint32_t lane) const {
    whole.restore(block, lane);
    for (int i = 0; i < quad_count; ++i) {
      const uint32_t four = quad(i)[lane];
      std::memcpy(reinterpret_cast<char*>(&block) + start + 4 * i, &four, 4);
    }
  }
  TENON_INLINE void read(Factors<ShapeOf<Block>>& factors) const {
    whole.read(factors);
    TENON_UNROLL for (int g = 0; g < Block::groups; ++g) {
      factors.multiples[g] = DotOf<ShapeOf<Block>>::template factor<is_signed>(quad(g / 4), g % 4);
    }
    if constexpr (Block::has_minimums) {
      TENON_UNROLL for (int i = 0; i < Block::groups / 2; ++i) {
        factors.minimum_pairs[i] = quad(scale_quads + i / 2) >> 8 * (i % 2) & 0x00ff00ff;
      }
    }
  }

 private:
  /// The offset of the group scales in `Block`, which the group minimums follow.
  static constexpr size_t start = offsetof(Block, group_scales);
  static_assert(offsetof(Block, group_minimums) == start + Block::groups);

  TENON_INLINE Words quad(int index) const {
    if constexpr (!is_signed || bits == 8) return quads[index];
    // Extends the sign of each byte, with no carry out of it.
    constexpr uint32_t sign = 1 << (bits - 1);
    return ((quads[index] ^ in_each_byte(sign)) + in_each_byte(0x80 - sign)) ^ in_each_byte(0x80);
  }
};

/// MXFP4's E8M0 scale, halved as in `codec::halved_e8m0_scales`.
template <class Block>
struct E8m0Scales {
  uint8_t exponents[lanes];

  TENON_INLINE void pack(const Block* blocks) {
    for (int lane = 0; lane < lanes; ++lane) exponents[lane] = blocks[lane].exponent;
  }
  void restore(Block& block, uint32_t lane) const { block.exponent = exponents[lane]; }
  TENON_INLINE void read(Factors<ShapeOf<Block>>& factors) const {
    // 2^(e - 128) may be subnormal, so it is the exact product of two powers that are not.
    const auto power = [](Words n) { return std::bit_cast<Floats>((n + (127 - 64)) << 23); };
    const Words e = isa::load_uint8(exponents);
    factors.scales[0] = power(e / 2) * power(e - e / 2);
  }
};

/// An f32 for each group.
template <class Block>
struct FloatScales {
  float scales[Block::groups][lanes];

  TENON_INLINE void pack(const Block* blocks) {
    for (int g = 0; g < Block::groups; ++g) {
      for (int lane = 0; lane < lanes; ++lane) scales[g][lane] = blocks[lane].float_scales[g];
    }
  }
  void restore(Block& block, uint32_t lane) const {
    for (int g = 0; g < Block::groups; ++g) block.float_scales[g] = scales[g][lane];
  }
  TENON_INLINE void read(Factors<ShapeOf<Block>>& factors) const {
    for (int g = 0; g < Block::groups; ++g) factors.scales[g] = load(scales[g]);
  }
};

template <class Block>
using ScalesOf =
    std::conditional_t<std::same_as<Block, plugin::BlockMXFP4>, E8m0Scales<Block>,
                       std::conditional_t<HasFloatScales<Block>, FloatScales<Block>,
                                          std::conditional_t<Block::groups == 1, HalfScales<Block>,
                                                             GroupScales<Block>>>>;

}  // namespace tenon::cpu
