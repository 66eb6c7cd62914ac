// A vector as bytes, and as halves of words.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "vector.hpp"

namespace tenon::cpu {

using Bytes = uint8_t __attribute__((vector_size(sizeof(Words))));

TENON_INLINE Bytes load_bytes(const uint8_t* from) {
  Bytes x;
  std::memcpy(&x, from, sizeof x);
  return x;
}

/// Replaces the byte at `place`, if there is one.
TENON_INLINE Words with_byte(Words x, uint8_t place, uint8_t value) {
  constexpr Bytes places = []<size_t... I>(std::index_sequence<I...>) {
    return Bytes{I...};
  }(std::make_index_sequence<sizeof x>());
  return std::bit_cast<Words>(places == place ? value : std::bit_cast<Bytes>(x));
}

/// The low half of each lane of `low`, and the high half of `high`'s.
TENON_INLINE Words join_halves(Words low, Words high) {
  using Halves = uint16_t __attribute__((vector_size(sizeof(Words))));
  const auto a = std::bit_cast<Halves>(low), b = std::bit_cast<Halves>(high);
  return [&]<size_t... I>(std::index_sequence<I...>) TENON_LAMBDA {
    return std::bit_cast<Words>(__builtin_shufflevector(a, b, (I + I % 2 * 2 * lanes)...));
  }(std::make_index_sequence<2 * lanes>());
}

/// Alternates the bytes of two vectors. Of each 16 bytes, the first eight go to the first result.
TENON_INLINE std::array<Words, 2> interleave_bytes(Words even, Words odd) {
  const auto a = std::bit_cast<Bytes>(even), b = std::bit_cast<Bytes>(odd);
  return [&]<size_t... I>(std::index_sequence<I...>) TENON_LAMBDA {
    constexpr auto source = [](size_t i) { return i / 16 * 16 + i % 16 / 2 + i % 2 * sizeof a; };
    return std::array{std::bit_cast<Words>(__builtin_shufflevector(a, b, source(I)...)),
                      std::bit_cast<Words>(__builtin_shufflevector(a, b, (source(I) + 8)...))};
  }(std::make_index_sequence<sizeof a>());
}

}  // namespace tenon::cpu
