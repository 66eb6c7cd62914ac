#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "isa/wide_sums.hpp"

namespace tenon::cpu::isa {

/// The ByteDot of an instruction set with VNNI, which multiplies a quad and adds it to an int32 in
/// one instruction. That is `DotQuads`.
template <class Words, class Ints, auto DotQuads, auto DotPairs, int LeastShortSpan, int Highest,
          int Offset>
class VnniDot : public WideSums<Words, Ints> {
  using Wide = WideSums<Words, Ints>;

  /// Scaling an int32 and adding it takes three operations on Intel's cores, and an int16 takes
  /// one. So a sum ends while it still fits an int16, unless that would be too soon to pay.
  static constexpr int short_span =
      std::bit_floor(INT16_MAX / (4U * 127 * std::max(Offset, Highest - Offset)));
  static constexpr bool is_short = short_span >= LeastShortSpan;

 public:
  static constexpr uint32_t flip = 0;
  static constexpr int span = is_short ? short_span : Wide::span;
  static constexpr bool has_seed = Offset != 0;

  static uint32_t seed(const int8_t* activations, int quads) {
    return wide_seed(activations, quads, Offset);
  }

  static Words step(Words sum, Words codes, Words activations) {
    return DotQuads(sum, codes, activations);
  }

  template <bool Signed>
  static Words factor(Words bytes, int index) {
    const Words wide = Wide::template factor<Signed>(bytes, index);
    return is_short && Signed ? wide & 0xffff : wide;
  }

  using Wide::finish;
  static Ints finish(Ints total, Words sum, Words factor) {
    return is_short ? DotPairs(total, sum, factor) : Wide::finish(total, sum, factor);
  }
};

}  // namespace tenon::cpu::isa
