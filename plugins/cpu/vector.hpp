// Vectors of this build's instruction set, and loops over them that do not depend on their width.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include TENON_CPU_ISA

/// For the pieces of an inner loop, whose arrays must become registers.
#define TENON_INLINE [[gnu::always_inline]] inline
#define TENON_LAMBDA __attribute__((always_inline))
#define TENON_UNROLL _Pragma("GCC unroll 16")

namespace tenon::cpu {

using isa::Floats;
using isa::fma;
using isa::Ints;
using isa::lanes;
using isa::splat;
using isa::Words;

inline constexpr size_t cache_line = 64;

template <class Number>
constexpr Number divide_up(Number count, std::type_identity_t<Number> unit) {
  return (count + unit - 1) / unit;
}

template <class Number>
constexpr Number round_up(Number count, std::type_identity_t<Number> unit) {
  return divide_up(count, unit) * unit;
}

struct F16 {
  uint16_t bits;
};
struct Bf16 {
  uint16_t bits;
};

/// memcpy would move a whole vector as integers, and g++ then keeps it in two registers.
using UnalignedFloats [[gnu::aligned(alignof(float)), gnu::may_alias]] = Floats;

/// The first `count` lanes; the rest are zero.
TENON_INLINE Floats load(const float* from, size_t count = lanes) {
  if (count == lanes) return *reinterpret_cast<const UnalignedFloats*>(from);
  Floats x{};
  std::memcpy(&x, from, count * sizeof(float));
  return x;
}
TENON_INLINE Floats load(const F16* from) { return isa::load_f16(from); }
TENON_INLINE Floats load(const Bf16* from) { return isa::load_bf16(from); }
TENON_INLINE Floats load(const int8_t* from) { return isa::load_int8(from); }
TENON_INLINE Words load(const uint32_t* from) {
  Words x;
  std::memcpy(&x, from, sizeof x);
  return x;
}

TENON_INLINE void store(float* to, Floats x, size_t count = lanes) {
  if (count == lanes) {
    *reinterpret_cast<UnalignedFloats*>(to) = x;
  } else {
    std::memcpy(to, &x, count * sizeof(float));
  }
}
TENON_INLINE void store(uint32_t* to, Words x) { std::memcpy(to, &x, sizeof x); }
TENON_INLINE void store(F16* to, Floats x) { isa::store_f16(to, x); }

TENON_INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }

/// Calls `body(first, count)` for each vector of `size` elements. Only the last may be partial.
template <class Body>
TENON_INLINE void for_each_vector(size_t size, const Body& body) {
  size_t first = 0;
  for (; first + lanes <= size; first += lanes)
    body(first, std::integral_constant<size_t, lanes>{});
  if (first < size) body(first, size - first);
}

/// Calls `body` with `count`, which is from 1 to Max, as a compile-time constant.
template <int Max, class Body>
TENON_INLINE void with_constant(size_t count, const Body& body) {
  if (count == Max) {
    body(std::integral_constant<int, Max>{});
  } else if constexpr (Max > 1) {
    with_constant<Max - 1>(count, body);
  }
}

/// The values are those of __builtin_prefetch.
enum class CacheLevel { first = 3, second = 2 };

/// Asks for `Bytes` of memory ahead of their use. The address need not be valid, and the offset may
/// wrap around, so the sum is one of integers.
template <size_t Bytes, CacheLevel Level = CacheLevel::first>
TENON_INLINE void prefetch(const void* base, size_t offset) {
  TENON_UNROLL for (size_t at = 0; at < Bytes; at += cache_line) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset + at;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing is read through it.
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(Level));
  }
}

/// For a part of a row that is read next. The hardware does not follow strides of several pages.
TENON_INLINE void prefetch_floats(const float* values, size_t count) {
  for (size_t at = 0; at < count * sizeof(float); at += cache_line)
    prefetch<cache_line>(values, at);
}

}  // namespace tenon::cpu
