#pragma once

#include "core/text/jinja/value.hpp"

namespace tenon::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  join,  ///< `~`
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

/// A binary operator with Python's meaning, except that integers have 64 bits and fail on overflow.
Value apply(Sandbox& sandbox, Operator op, const Value& left, const Value& right);
Value negate(const Value& number);

bool equal(Sandbox& sandbox, const Value& left, const Value& right, int depth = 0);
bool less(Sandbox& sandbox, const Value& left, const Value& right, int depth = 0);
bool contains(Sandbox& sandbox, const Value& container, const Value& item);

/// The positions of `keys` in sorted order. Equal keys stay in the order that they had.
std::vector<size_t> sorted_positions(Sandbox& sandbox, std::span<const Value> keys,
                                     bool descending);

}  // namespace tenon::jinja
