#pragma once

#include "vector.hpp"

namespace tenon::cpu {

/// The parameters of an encoding for the int8 kernel. A weight is scale * (level - offset) -
/// minimum, with the scale and the minimum of its group.
template <int Columns, int Group, int Highest, int Offset, bool HasMinimums, bool HasMultiples>
struct IntegerShape {
  static constexpr int columns = Columns;  ///< Of a block, in which the activations share a scale.
  static constexpr int group = Group;
  static constexpr int highest = Highest;  ///< The highest level.
  static constexpr int offset = Offset;
  static constexpr bool has_minimums = HasMinimums;

  /// Whether a group's scale and minimum are small integer multiples of the block's, so that they
  /// can be applied without leaving the integers. Otherwise each group has floats of its own.
  static constexpr bool has_multiples = HasMultiples;

  static constexpr int groups = columns / group;
  static constexpr int group_quads = group / 4;
  static constexpr int float_scales = has_multiples ? 1 : groups;
};

template <class Shape>
using DotOf = isa::ByteDot<Shape::highest, Shape::offset>;

/// The scales of one block of `lanes` rows, ready to multiply by.
template <class Shape>
struct Factors {
  Floats scales[Shape::float_scales];
  Floats minimums[Shape::float_scales];
  Words multiples[Shape::groups];

  /// Pair 2i holds the minimums of groups 4i and 4i + 2, and pair 2i + 1 those of the other two.
  Words minimum_pairs[Shape::groups / 2 + 1];
};

}  // namespace tenon::cpu
