#pragma once

#include <cstdint>
#include <numeric>
#include <type_traits>

namespace tenon::cpu::isa {

/// The common part of a ByteDot whose running sum is one int32 a lane.
template <class Words, class Ints>
struct WideSums {
  /// No sum can overflow, so this is a whole group.
  static constexpr int span = 8;

  /// Byte `index` of each lane, widened.
  template <bool Signed>
  static Words factor(Words bytes, int index) {
    using Shifted = std::conditional_t<Signed, Ints, Words>;
    return reinterpret_cast<Words>(reinterpret_cast<Shifted>(bytes << 8 * (3 - index)) >> 24);
  }

  static Ints finish(Ints total, Words sum, Words factor) { return finish(total, sum * factor); }
  static Ints finish(Ints total, Words sum) { return total + reinterpret_cast<Ints>(sum); }
};

/// The initial value of an int32 running sum, which corrects for the `offset` left in the codes.
inline uint32_t wide_seed(const int8_t* activations, int quads, int offset) {
  return -offset * std::accumulate(activations, activations + 4 * quads, 0);
}

}  // namespace tenon::cpu::isa
