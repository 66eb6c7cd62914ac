// Functions made only of correctly rounded operations, so that they need no vendor's library and
// give the same bits on a device as on the emulator.
#pragma once

#include "kernels/arguments.hpp"

namespace tenon {
namespace gpu {

TENON_DEVICE float minus_infinity() { return float_of(0xff800000); }
TENON_DEVICE uint32_t magnitude_bits(float x) { return bits_of(x) & 0x7fffffff; }
TENON_DEVICE float magnitude(float x) { return float_of(magnitude_bits(x)); }
TENON_DEVICE bool is_nan(float x) { return magnitude_bits(x) > 0x7f800000; }
TENON_DEVICE bool is_finite(float x) { return magnitude_bits(x) < 0x7f800000; }

/// Maps floats to integers with the same order. Both zeros are equal, and NaN is above all.
TENON_DEVICE uint32_t sort_key(float x) {
  if (is_nan(x)) return 0xffffffff;
  return x < 0 ? ~bits_of(x) : bits_of(x) | 0x80000000;
}
TENON_DEVICE float from_sort_key(uint32_t rank) {
  return float_of(rank >= 0x80000000 ? rank & 0x7fffffff : ~rank);
}

/// at_most(), at_least() and clamp() propagate a NaN in x.
TENON_DEVICE float at_most(float x, float limit) { return x > limit ? limit : x; }
TENON_DEVICE float at_least(float x, float limit) { return x < limit ? limit : x; }
TENON_DEVICE float clamp(float x, float limit) { return at_least(at_most(x, limit), -limit); }

/// Range reduction: e^x = power * (1 + excess), where `power` is a power of two.
struct Exponential {
  float power;
  float excess;
};

TENON_DEVICE Exponential exponential(float x) {
  // Adding this rounds to an integer, and leaves it in the low bits as a biased exponent.
  const float shifter = 12582912.0F + 127;
  const float shifted = fma(x, 1.44269502F, shifter);
  const float n = shifted - shifter;
  const float r = fma(n, 1.90465430e-9F, fma(n, -0.693147182F, x));
  const float high = fma(fma(r, 1.0F / 720, 1.0F / 120), r, 1.0F / 24);
  return {float_of(bits_of(shifted) << 23), r * fma(fma(fma(high, r, 1.0F / 6), r, 0.5F), r, 1.0F)};
}

/// Zero below -80, and e^88 above 88.
TENON_DEVICE float exp(float x) {
  const Exponential e = exponential(at_most(x, 88));
  return x < -80 ? 0 : fma(e.excess, e.power, e.power);
}

TENON_DEVICE float sigmoid(float x) { return 1 / (1 + exp(-x)); }

/// cap * tanh(x / cap), from e^2u - 1, which does not cancel near zero.
TENON_DEVICE float soft_cap(float x, float cap) {
  const Exponential e = exponential(at_most(2 * magnitude(x) / cap, 88));
  const float less_one = fma(e.excess, e.power, e.power - 1);
  return less_one / (less_one + 2) * (x < 0 ? -cap : cap);
}

/// base + log(1 + u), for u in [0, 1]. The logarithm is 2 atanh(u / (2 + u)).
TENON_DEVICE float add_log1p(float base, float u) {
  const float s = u / (2 + u);
  float series = 0;
  TENON_UNROLL for (int n = 15; n > 0; n -= 2) series = fma(series, s * s, 2.0F / float(n));
  return fma(series, s, base);
}

/// log(1 + e^x).
TENON_DEVICE float softplus(float x) { return add_log1p(at_least(x, 0), exp(-magnitude(x))); }

/// For a finite x of at least 1.
TENON_DEVICE float log(float x) {
  const float exponent = float(int(bits_of(x) >> 23) - 127);
  return add_log1p(exponent * 0.693147182F, float_of((bits_of(x) & 0x7fffff) | 0x3f800000) - 1);
}

/// The normal distribution function. Its tail is e^(-x² / 2) times a fitted polynomial.
TENON_DEVICE float normal_cdf(float x) {
  const float t = 1 / fma(magnitude(x), 0.3125F, 1);
  const float high = fma(fma(fma(0.03567253F, t, -0.13719371F), t, 0.14265837F), t, -0.0065289675F);
  const float fit =
      fma(fma(fma(fma(high, t, 0.10638927F), t, 0.10940079F), t, 0.12494158F), t, 0.124660246F);
  const float tail = exp(x * x * -0.5F) * t * fit;
  return x < 0 ? tail : 1 - tail;
}

/// f(x) * factor.
TENON_DEVICE float activate(tenon_activation_attributes op, float x, float factor) {
  switch (op.function) {
    case TENON_ACTIVATION_SILU: return x / (1 + exp(-x)) * factor;
    case TENON_ACTIVATION_GELU_TANH:
      return x / (1 + exp(x * fma(x * x, -0.0713548163F, -1.59576912F))) * factor;
    case TENON_ACTIVATION_GELU_ERF: return x * normal_cdf(x) * factor;
    case TENON_ACTIVATION_SIGMOID: return sigmoid(x) * factor;
    case TENON_ACTIVATION_SOFT_CAP: return soft_cap(x, op.limit) * factor;
    case TENON_ACTIVATION_CLAMP: return clamp(x, op.limit) * factor;
    case TENON_ACTIVATION_CLIP: return at_least(at_most(x, op.limit), op.slope) * factor;
    case TENON_ACTIVATION_RELU_SQUARED: return at_least(x, 0) * at_least(x, 0) * factor;
    case TENON_ACTIVATION_CLAMPED_SWIGLU:
      x = at_most(x, op.limit);
      return x / (1 + exp(x * -op.slope)) * (clamp(factor, op.limit) + 1);
    default: return x;
  }
}

/// Cody-Waite reduction: angle - quadrants * pi / 2, with pi / 2 split over three floats.
TENON_DEVICE float reduce_by_quadrants(float angle, float quadrants) {
  const float rough = fma(quadrants, -1.57079637F, angle);
  return fma(quadrants, 1.71512451e-15F, fma(quadrants, 4.37113883e-8F, rough));
}

struct Rotation {
  float sine;
  float cosine;
};

/// The sine and cosine of an angle up to 2^24. It reduces twice, as the first can be a quadrant
/// off.
TENON_DEVICE Rotation rotation_by(float angle) {
  const float most = rint(angle * 0.636619747F);
  const float left = reduce_by_quadrants(angle, most);
  const float more = rint(left * 0.636619747F);
  const float r = reduce_by_quadrants(left, more);
  float sine = 1;
  float cosine = 1;
  TENON_UNROLL for (int n = 10; n > 0; n -= 2) {
    sine = fma(sine * (r * r), -1.0F / float(n * (n + 1)), 1);
    cosine = fma(cosine * (r * r), -1.0F / float(n * (n - 1)), 1);
  }
  sine *= r;
  const int32_t quadrants = int32_t(most) + int32_t(more);
  const Rotation near = (quadrants & 1) == 0 ? Rotation{sine, cosine} : Rotation{cosine, -sine};
  return (quadrants & 2) == 0 ? near : Rotation{-near.sine, -near.cosine};
}

}  // namespace gpu
}  // namespace tenon
