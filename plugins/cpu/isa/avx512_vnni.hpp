// AVX-512 with VNNI.
#pragma once

#include "isa/avx512_vnni_common.hpp"

namespace tenon::cpu::isa {

template <int Highest, int Offset>
using ByteDot = VnniDot<Words, Ints, dot_quads, dot_pairs, 4, Highest, Offset>;

}  // namespace tenon::cpu::isa
