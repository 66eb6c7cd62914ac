#include <bit>
#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include <tenon/plugin/half.hpp>

#include "plugins/cpu/math.hpp"

namespace tenon::cpu {
namespace {

/// Relative, over evenly spaced arguments.
double worst_error(Floats (*function)(Floats), double (*exact)(double), double low, double high) {
  constexpr int steps = 300'007;
  double worst = 0;
  for (int i = 0; i <= steps; ++i) {
    const auto x = static_cast<float>(low + (high - low) * i / steps);
    const double error = std::abs(function(splat(x))[0] / exact(x) - 1);
    if (std::isnan(error)) return error;
    worst = std::max(worst, error);
  }
  return worst;
}

TEST(CpuMath, ExpKeepsItsStatedError) {
  double worst = 0;
  for (int i = -800'000; i <= 880'000; ++i) {
    const float x = static_cast<float>(i) / 10'000;
    worst = std::max(worst, std::abs(exp(x) / std::exp(double{x}) - 1));
  }
  EXPECT_LT(worst, 3e-7);
  EXPECT_EQ(exp(0.0F), 1);
  EXPECT_EQ(exp(-std::numeric_limits<float>::infinity()), 0);
  EXPECT_TRUE(std::isfinite(exp(1e30F)));
  EXPECT_TRUE(std::isnan(exp(std::numeric_limits<float>::quiet_NaN())));
}

TEST(CpuMath, TanhKeepsItsStatedError) {
  double worst = 0;
  for (int i = 0; i < 250'000; ++i) {
    const auto x = static_cast<float>(std::pow(-1.0001, i) * 1e-8);
    worst = std::max(worst, std::abs(tanh(splat(x))[0] / std::tanh(double{x}) - 1));
  }
  EXPECT_LT(worst, 6e-7);
  EXPECT_EQ(tanh(splat(0.0F))[0], 0);
  EXPECT_EQ(tanh(splat(-std::numeric_limits<float>::infinity()))[0], -1);
  EXPECT_TRUE(std::isnan(tanh(splat(std::numeric_limits<float>::quiet_NaN()))[0]));
}

TEST(CpuMath, SoftplusKeepsItsStatedError) {
  EXPECT_LT(
      worst_error(softplus, [](double x) { return std::log1p(std::exp(x)); }, -80, 100), 6e-7);
}

TEST(CpuMath, GeluErfKeepsItsStatedError) {
  const auto exact = [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); };
  EXPECT_LT(worst_error(gelu_erf, exact, -5, 20), 2e-6);
}

TEST(CpuMath, SinCosKeepsItsStatedError) {
  double worst = 0;
  for (int i = 0; i < 345'000; ++i) {
    const double angle = std::pow(1.0001, i) * 1e-3;
    const auto [sin, cos] = sin_cos(angle);
    worst = std::max({worst, std::abs(sin - std::sin(angle)), std::abs(cos - std::cos(angle))});
  }
  EXPECT_LT(worst, 1e-10);
}

TEST(Half, RoundsAsTheHardwareDoesAroundEveryValue) {
  int differences = 0;
  for (uint32_t top = 0; top < 1U << 20; ++top) {
    for (const uint32_t low : {0U, 1U, 0xfffU}) {
      const auto value = std::bit_cast<float>(top << 12 | low);
      F16 expected[lanes];
      store(expected, splat(value));
      const uint16_t rounded = plugin::f32_to_f16(value);
      differences += std::isnan(value) ? !std::isnan(plugin::f16_to_f32(rounded))
                                       : rounded != expected[0].bits;
    }
  }
  EXPECT_EQ(differences, 0);
}

}  // namespace
}  // namespace tenon::cpu
