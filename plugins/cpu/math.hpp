// Functions and sums whose bits are the same on every instruction set and with every C library.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <numbers>

#include "vector.hpp"

namespace tenon::cpu {

TENON_INLINE Floats abs(Floats x) {
  return std::bit_cast<Floats>(std::bit_cast<Words>(x) & 0x7fffffff);
}

/// at_most() and clamp() propagate a NaN.
TENON_INLINE Floats at_most(Floats x, float limit) { return x > limit ? splat(limit) : x; }
TENON_INLINE Floats clamp(Floats x, float lowest, float highest) {
  return x < lowest ? splat(lowest) : at_most(x, highest);
}
TENON_INLINE Floats clamp(Floats x, float limit) { return clamp(x, -limit, limit); }

/// Horner's rule. The coefficients begin with that of the highest power.
template <size_t Count>
TENON_INLINE Floats polynomial(Floats x, const float (&coefficients)[Count]) {
  Floats sum = splat(coefficients[0]);
  TENON_UNROLL for (size_t i = 1; i < Count; ++i) sum = fma(sum, x, splat(coefficients[i]));
  return sum;
}

/// Range reduction: e^x = power * (1 + r * series), where `power` is a power of two and r is small.
struct ExpParts {
  Floats power;
  Floats r;
  Floats series;

  TENON_INLINE explicit ExpParts(Floats x) {
    constexpr float log2_e = std::numbers::log2e_v<float>;
    constexpr float ln2_high = std::numbers::ln2_v<float>;
    constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - double{ln2_high});
    // Adding this rounds to an integer, and leaves it in the low bits as a biased exponent.
    constexpr float shifter = 0x1.8p23F + 127;

    x = at_most(x, 88);
    const Floats shifted = fma(x, splat(log2_e), splat(shifter));
    const Floats n = shifted - shifter;
    power = std::bit_cast<Floats>(std::bit_cast<Words>(shifted) << 23);
    r = fma(n, splat(-ln2_low), fma(n, splat(-ln2_high), x));
    series = polynomial(r, {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F});
  }
};

/// Within 3e-7 of e^x. Below -80 it is zero, which keeps denormals out of the sums that follow,
/// and above 88 it stays at e^88.
TENON_INLINE Floats exp(Floats x) {
  const ExpParts e(x);
  return x < -80.0F ? Floats{} : fma(e.series, e.r, splat(1.0F)) * e.power;
}

inline float exp(float x) { return exp(splat(x))[0]; }

/// Within 6e-7 of tanh x, relatively. It is built on e^2x - 1, which does not cancel near zero.
TENON_INLINE Floats tanh(Floats x) {
  const Words sign = std::bit_cast<Words>(x) & 0x80000000;
  const ExpParts e(2 * abs(x));
  const Floats excess = fma(e.series * e.r, e.power, e.power - 1);
  return std::bit_cast<Floats>(std::bit_cast<Words>(excess / (excess + 2)) ^ sign);
}

TENON_INLINE Floats soft_cap(Floats x, float cap) { return tanh(x * (1 / cap)) * cap; }

/// log(1 + e^x), within 6e-7 of it relatively, down to -80. log(1 + u) is 2 atanh(u / (2 + u)).
TENON_INLINE Floats softplus(Floats x) {
  const Floats u = exp(-abs(x));
  const Floats s = u / (2.0F + u);
  const Floats series = polynomial(
      s * s, {2.0F / 15, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F});
  return fma(series, s, x > 0 ? x : Floats{});
}

/// Within 2e-7 of log x, for a normal x above 0, or for a NaN.
inline float log(float x) {
  int exponent = 0;
  std::frexp(x / std::numbers::sqrt2, &exponent);
  const double fraction = std::ldexp(double{x}, -exponent);  // Within a factor of √2 of 1.
  const double s = (fraction - 1) / (fraction + 1);
  double series = 0;
  for (int n = 11; n > 0; n -= 2) series = std::fma(series, s * s, 2.0 / n);
  return static_cast<float>(std::fma(series, s, exponent * std::numbers::ln2));
}

TENON_INLINE Floats sqrt(Floats x) {
  TENON_UNROLL for (int lane = 0; lane < lanes; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}

TENON_INLINE Floats sigmoid(Floats x) { return 1.0F / (1.0F + exp(-x)); }

TENON_INLINE Floats silu(Floats x) { return x / (1.0F + exp(-x)); }

/// x (1 + tanh u) / 2 is x / (1 + e^-2u), which does not cancel for negative x.
TENON_INLINE Floats gelu_tanh(Floats x) {
  constexpr double factor = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr auto linear = static_cast<float>(factor);
  constexpr auto cubic = static_cast<float>(factor * 0.044715);
  return x / (1.0F + exp(x * fma(x * x, splat(cubic), splat(linear))));
}

/// Within 2e-6 of x Φ(x) relatively, down to -5. The tail of Φ is e^(-x² / 2) times a smooth
/// function, to which the polynomial was fitted.
TENON_INLINE Floats gelu_erf(Floats x) {
  const Floats t = 1.0F / fma(abs(x), splat(0.3125F), splat(1.0F));
  const Floats smooth = polynomial(t, {0.03567253F, -0.13719371F, 0.14265837F, -0.0065289675F,
                                       0.10638927F, 0.10940079F, 0.12494158F, 0.124660246F});
  const Floats tail = exp(x * x * -0.5F) * t * smooth;
  return x * (x < 0 ? tail : 1.0F - tail);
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

/// Reductions use this many lanes on every instruction set, so that their order is the same.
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

inline void softmax(const float* x, size_t size, float* y) {
  const float largest = *std::max_element(x, x + size);
  for_each_vector(size, [&](size_t at, auto count) {
    store(y + at, exp(load(x + at, count) - largest), count);
  });
  const float total = sum_of(y, size);
  for (size_t i = 0; i < size; ++i) y[i] /= total;
}

/// The absmax, for a `size` in whole vectors. It compares bits as integers, so that a NaN wins.
inline float largest_magnitude(const float* x, size_t size) {
  Words largest{};
  for (size_t i = 0; i < size; i += lanes) {
    const auto magnitude = std::bit_cast<Words>(abs(load(x + i)));
    largest = magnitude > largest ? magnitude : largest;
  }
  return std::bit_cast<float>(isa::largest_lane(largest));
}

}  // namespace tenon::cpu
