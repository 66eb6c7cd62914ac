// Functions and sums whose bits are the same on every instruction set and with every C library.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <numbers>

#include "vector.hpp"

namespace tenon::cpu {

/// e^x as power * (1 + r * series), where the power is one of two and r is small.
struct Exponential {
  Floats power;
  Floats r;
  Floats series = splat(1.0F / 720);

  TENON_INLINE explicit Exponential(Floats x) {
    constexpr float log2_e = std::numbers::log2e_v<float>;
    constexpr float ln2_high = std::numbers::ln2_v<float>;
    constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - double{ln2_high});
    // Adding this rounds to an integer, and leaves it in the low bits as a biased exponent.
    constexpr float shifter = 0x1.8p23F + 127;

    x = x > 88.0F ? splat(88.0F) : x;
    const Floats shifted = fma(x, splat(log2_e), splat(shifter));
    const Floats n = shifted - shifter;
    power = std::bit_cast<Floats>(std::bit_cast<Words>(shifted) << 23);
    r = fma(n, splat(-ln2_low), fma(n, splat(-ln2_high), x));
    TENON_UNROLL for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F}) {
      series = fma(series, r, splat(term));
    }
  }
};

/// Within 3e-7 of e^x. Below -80 it is zero, which keeps denormals out of the sums that follow,
/// and above 88 it stays at e^88.
TENON_INLINE Floats exp(Floats x) {
  const Exponential e(x);
  return x < -80.0F ? Floats{} : fma(e.series, e.r, splat(1.0F)) * e.power;
}

inline float exp(float x) { return exp(splat(x))[0]; }

/// Within 6e-7 of tanh x, relatively. It is built on e^2x - 1, which does not cancel near zero.
TENON_INLINE Floats tanh(Floats x) {
  const Words sign = std::bit_cast<Words>(x) & 0x80000000;
  const Exponential e(2 * std::bit_cast<Floats>(std::bit_cast<Words>(x) ^ sign));
  const Floats excess = fma(e.series * e.r, e.power, e.power - 1);
  return std::bit_cast<Floats>(std::bit_cast<Words>(excess / (excess + 2)) ^ sign);
}

TENON_INLINE Floats soft_cap(Floats x, float cap) { return tanh(x * (1 / cap)) * cap; }

TENON_INLINE Floats silu(Floats x) { return x / (1.0F + exp(-x)); }

/// x (1 + tanh u) / 2 is x / (1 + e^-2u), which does not cancel for negative x.
TENON_INLINE Floats gelu_tanh(Floats x) {
  constexpr double factor = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr auto linear = static_cast<float>(factor);
  constexpr auto cubic = static_cast<float>(factor * 0.044715);
  return x / (1.0F + exp(x * fma(x * x, splat(cubic), splat(linear))));
}

struct SinCos {
  double sin;
  double cos;
};

/// Within 1e-10, for angles up to 1e12.
inline SinCos sin_cos(double angle) {
  constexpr double quarter_high = std::numbers::pi / 2;
  constexpr double quarter_low = 6.123233995736766e-17;  // What f64 leaves out of pi / 2.
  const double quarters = std::nearbyint(angle / quarter_high);
  const double r = std::fma(-quarters, quarter_low, std::fma(-quarters, quarter_high, angle));

  double sin = 1;
  double cos = 1;
  TENON_UNROLL for (int n = 12; n > 0; n -= 2) {
    sin = std::fma(sin * (r * r), -1.0 / (n * (n + 1)), 1.0);
    cos = std::fma(cos * (r * r), -1.0 / (n * (n - 1)), 1.0);
  }
  sin *= r;
  switch (std::llround(quarters) & 3) {
    case 0: return {sin, cos};
    case 1: return {cos, -sin};
    case 2: return {-sin, -cos};
    default: return {-cos, sin};
  }
}

/// Reductions run over this many lanes, however many a vector has.
inline constexpr size_t virtual_lanes = 16;

/// Folds element i of `x` into lane i % 16 with `sum = fold(sum, element)`, then adds the lanes in
/// a fixed tree. Zeros pad the end, and must leave a sum as it is.
template <class Fold>
TENON_INLINE float reduce(const float* x, size_t size, const Fold& fold) {
  constexpr size_t vectors = virtual_lanes / lanes;
  Floats sums[vectors] = {};
  const auto take = [&](const float* from) {
    for (size_t v = 0; v < vectors; ++v) sums[v] = fold(sums[v], load(from + v * lanes));
  };
  size_t first = 0;
  for (; first + virtual_lanes <= size; first += virtual_lanes) take(x + first);
  float tree[virtual_lanes] = {};
  if (first < size) {
    std::copy(x + first, x + size, tree);
    take(tree);
  }
  std::memcpy(tree, sums, sizeof tree);
  TENON_UNROLL for (size_t half = virtual_lanes / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) tree[i] += tree[half + i];
  }
  return tree[0];
}

inline float sum_of(const float* x, size_t size) {
  return reduce(x, size, [](Floats sum, Floats element) { return sum + element; });
}

inline float sum_of_squares(const float* x, size_t size) {
  return reduce(x, size, [](Floats sum, Floats element) { return fma(element, element, sum); });
}

/// `size` is a multiple of the lanes. Compared as integers, so that a NaN is the largest.
inline float largest_magnitude(const float* x, size_t size) {
  Words largest{};
  for (size_t i = 0; i < size; i += lanes) {
    const Words magnitude = std::bit_cast<Words>(load(x + i)) & 0x7fffffff;
    largest = magnitude > largest ? magnitude : largest;
  }
  return std::bit_cast<float>(isa::largest_lane(largest));
}

}  // namespace tenon::cpu
