#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "formats/integer_panel.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// One block of one row of activations as int8, with one scale: the largest magnitude becomes ±127.
/// The block is as long as the weights' own.
template <class Block>
struct QuantizedInput {
  using Dot = DotOf<Block>;

  /// The quads in one running sum of the dot product.
  static constexpr int span = std::min(Dot::span, Block::group / 4);

  alignas(4) int8_t values[Block::weights];
  float scale;
  std::array<uint32_t, Dot::has_seed ? Block::weights / 4 / span : 0> seeds;

  /// The sum of each group's values, paired as Factors::minimum_pairs are.
  std::array<uint32_t, Block::has_minimums ? Block::groups / 2 : 0> sum_pairs;

  TENON_INLINE Words quad(int index) const {
    uint32_t four = 0;
    std::memcpy(&four, values + 4 * index, 4);
    return splat(four);
  }

  void prepare(const float* x, uint32_t /*columns*/) {
    quantize(x);
    if constexpr (Dot::has_seed) {
      for (size_t i = 0; i < seeds.size(); ++i) seeds[i] = Dot::seed(values + 4 * span * i, span);
    }
    if constexpr (Block::has_minimums) {
      for (size_t i = 0; i < sum_pairs.size(); ++i) {
        const size_t group = i / 2 * 4 + i % 2;
        sum_pairs[i] = group_sum(group) | uint32_t{group_sum(group + 2)} << 16;
      }
    }
  }

 private:
  void quantize(const float* x) {
    // Compared as integers, so that a NaN is the largest and reaches the result through the scale.
    Words magnitudes{};
    for (int i = 0; i < Block::weights; i += lanes) {
      const Words magnitude = std::bit_cast<Words>(load(x + i)) & 0x7fffffff;
      magnitudes = magnitude > magnitudes ? magnitude : magnitudes;
    }
    const auto largest = std::bit_cast<float>(isa::largest_lane(magnitudes));
    scale = largest / 127;
    const float inverse = largest > 1e-36F ? 127 / largest : 0;  // Below that it would overflow.
    for (int i = 0; i < Block::weights; i += lanes)
      isa::store_int8(values + i, load(x + i) * inverse);
  }

  uint16_t group_sum(size_t group) const {
    const int8_t* first = values + group * Block::group;
    return static_cast<uint16_t>(std::accumulate(first, first + Block::group, 0));
  }
};

}  // namespace tenon::cpu
