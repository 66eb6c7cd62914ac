// AVX-512 with VNNI, for AMD's cores. They scale an int32 as fast as an int16, so sums are long.
#pragma once

#include "isa/avx512_vnni_common.hpp"

namespace tenon::cpu::isa {

template <int Highest, int Offset>
using ByteDot = VnniDot<Words, Ints, dot_quads, dot_pairs, 8, Highest, Offset>;

}  // namespace tenon::cpu::isa
