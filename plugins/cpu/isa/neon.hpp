// NEON with sdot.
#pragma once

#include "isa/neon_common.hpp"

namespace tenon::cpu::isa {

/// An output takes two registers: a running sum and a total.
inline constexpr int integer_tile_vectors = 4, integer_tile_rows = 3;

template <int Highest, int Offset>
using ByteDot = SignedDot<Highest, Offset>;

}  // namespace tenon::cpu::isa
