#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "formats/integer_shape.hpp"
#include "math.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// Dynamic absmax quantization of one block of activations to int8: the largest magnitude becomes
/// ±127. The block is as long as the weights' own.
template <class Shape>
struct QuantizedInput {
  using Dot = DotOf<Shape>;

  /// The quads in one running sum of the dot product.
  static constexpr int span = std::min(Dot::span, Shape::group_quads);

  alignas(4) int8_t values[Shape::columns];
  float scale;
  std::array<uint32_t, Dot::has_seed ? Shape::columns / 4 / span : 0> seeds;

  /// For the minimums, the sum of each group's values: paired as Factors::minimum_pairs are, or
  /// else as floats. Those are stored negated, or g++ would negate one before every broadcast.
  static constexpr int sum_count = Shape::has_minimums ? Shape::groups : 0;
  std::array<uint32_t, Shape::has_multiples ? sum_count / 2 : 0> sum_pairs;
  std::array<float, Shape::has_multiples ? 0 : sum_count> negated_sums;

  TENON_INLINE Words quad(int index) const {
    uint32_t four = 0;
    std::memcpy(&four, values + 4 * index, 4);
    return splat(four);
  }

  /// The initial value of a running sum, which corrects for the codes' offset.
  TENON_INLINE Words seed(int index) const {
    if constexpr (Dot::has_seed) return splat(seeds[index]);
    return Words{};
  }

  void take(const float* x) {
    const float largest = largest_magnitude(x, Shape::columns);
    // A NaN propagates through the scale. An infinity becomes NaN too, as CPUs convert it
    // differently.
    scale = largest / 127 + largest * 0;
    const float inverse = largest > 1e-36F ? 127 / largest : 0;  // Below that it would overflow.
    for (int i = 0; i < Shape::columns; i += lanes)
      isa::store_int8(values + i, load(x + i) * inverse);
  }

  void complete() {
    if constexpr (Dot::has_seed) {
      for (size_t i = 0; i < seeds.size(); ++i) seeds[i] = Dot::seed(values + 4 * span * i, span);
    }
    if constexpr (Shape::has_minimums && Shape::has_multiples) {
      for (size_t i = 0; i < sum_pairs.size(); ++i) {
        const size_t group = i / 2 * 4 + i % 2;
        sum_pairs[i] = (group_sum(group) & 0xffff) | static_cast<uint32_t>(group_sum(group + 2))
                                                         << 16;
      }
    } else if constexpr (Shape::has_minimums) {
      for (int i = 0; i < sum_count; ++i) negated_sums[i] = -static_cast<float>(group_sum(i));
    }
  }

 private:
  int group_sum(size_t group) const {
    const int8_t* first = values + group * Shape::group;
    return std::accumulate(first, first + Shape::group, 0);
  }
};

}  // namespace tenon::cpu
