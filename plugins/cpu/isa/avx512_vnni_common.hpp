// What both AVX-512 builds with VNNI have.
#pragma once

#include "isa/avx512_common.hpp"
#include "isa/vnni_dot.hpp"

namespace tenon::cpu::isa {

/// It takes 24 registers, since an output has a running sum and a total.
inline constexpr int integer_tile_vectors = 2, integer_tile_rows = 6;

inline Ints dot_pairs(Ints total, Words a, Words b) {
  using namespace detail;
  return ints(_mm512_dpwssd_epi32(raw(total), raw(a), raw(b)));
}

inline Words dot_quads(Words sum, Words codes, Words activations) {
  using namespace detail;
  // g++ would start each sum with a copy of one zeroed register, which may take a vector port.
  if (__builtin_constant_p(sum[0]) && sum[0] == 0) asm volatile("vpxord %x0, %x0, %x0" : "=v"(sum));
  return words(_mm512_dpbusd_epi32(raw(sum), raw(codes), raw(activations)));
}

}  // namespace tenon::cpu::isa
