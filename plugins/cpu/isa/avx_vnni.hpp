// AVX2 with AVX-VNNI, as in Intel's desktops and laptops.
#pragma once

#include "isa/avx2_common.hpp"
#include "isa/vnni_dot.hpp"

namespace tenon::cpu::isa {

inline Ints dot_pairs(Ints total, Words a, Words b) {
  using namespace detail;
  return ints(_mm256_dpwssd_avx_epi32(reinterpret_cast<__m256i>(total), raw(a), raw(b)));
}

inline Words dot_quads(Words sum, Words codes, Words activations) {
  using namespace detail;
  // g++ would start each sum with a copy of one zeroed register, which may take a vector port.
  if (__builtin_constant_p(sum[0]) && sum[0] == 0) asm volatile("vpxor %x0, %x0, %x0" : "=x"(sum));
  return words(_mm256_dpbusd_avx_epi32(raw(sum), raw(codes), raw(activations)));
}

template <int Highest, int Offset>
using ByteDot = VnniDot<Words, Ints, dot_quads, dot_pairs, 4, Highest, Offset>;

}  // namespace tenon::cpu::isa
