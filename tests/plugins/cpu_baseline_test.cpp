// The baseline build does in software what the others have instructions for. The cases where that
// can go wrong are too rare for a model to meet.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>

#include <gtest/gtest.h>

#include <tenon/plugin/half.hpp>

#include "plugins/cpu/isa/baseline.hpp"

namespace tenon::cpu::isa {
namespace {

bool same(float a, float b) {
  return std::isnan(a) ? std::isnan(b) : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

/// With each sign of the product and of the addend, one in each lane.
int wrong_lanes(float a, float b, float c) {
  const Floats x{a, -a, a, -a}, z{c, c, -c, -c};
  const Floats result = fma(x, splat(b), z);
  int wrong = 0;
  for (int i = 0; i < lanes; ++i) wrong += same(result[i], std::fma(x[i], b, z[i])) ? 0 : 1;
  return wrong;
}

TEST(CpuBaseline, FmaRoundsOnceWhereTwiceWouldDiffer) {
  // Each product is just short of half a unit in the addend's last place, down to the subnormals.
  int wrong = 0;
  int wrong_if_rounded_twice = 0;
  for (int unit = -149; unit <= 104; ++unit) {
    for (const float units : {1.0F, 0x1p22F + 1, 0x1p23F, 0x1p23F + 1, 0x1p24F - 1}) {
      const float a = std::ldexp(1 + 0x1p-23F, unit / 2);
      const float b = std::ldexp(1 - 0x1p-23F, unit - unit / 2 - 1);
      const float c = std::ldexp(units, unit);
      wrong += wrong_lanes(a, b, c);
      const auto twice = static_cast<float>(double{a} * b + c);
      wrong_if_rounded_twice += same(twice, std::fma(a, b, c)) ? 0 : 1;
    }
  }
  EXPECT_EQ(wrong, 0);
  EXPECT_GT(wrong_if_rounded_twice, 500);
}

TEST(CpuBaseline, FmaIsRightOnSpecialAndRandomOperands) {
  using Limits = std::numeric_limits<float>;
  constexpr float special[] = {0,
                               1,
                               Limits::denorm_min(),
                               Limits::min(),
                               Limits::max(),
                               Limits::infinity(),
                               Limits::quiet_NaN()};
  int wrong = 0;
  for (const float a : special) {
    for (const float b : special) {
      for (const float c : special) wrong += wrong_lanes(a, b, c);
    }
  }
  std::mt19937 random(1);
  const auto draw = [&] { return std::bit_cast<float>(static_cast<uint32_t>(random())); };
  for (int i = 0; i < 200'000; ++i) {
    const float a = draw(), b = draw();
    wrong += wrong_lanes(a, b, draw()) + wrong_lanes(a, b, a * b);
  }
  EXPECT_EQ(wrong, 0);
}

TEST(CpuBaseline, WidensEveryNarrowFloatExactly) {
  int wrong = 0;
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    uint16_t halves[lanes] = {};
    halves[bits % lanes] = bits;
    wrong += same(load_f16(halves)[bits % lanes], plugin::f16_to_f32(bits)) ? 0 : 1;
  }
  for (uint32_t bits = 0; bits <= UINT8_MAX; ++bits) {
    uint8_t bytes[2 * lanes] = {};
    bytes[bits % sizeof bytes] = bits;
    const float wide = load_e4m3(bytes)[bits / lanes % 2][bits % lanes] * e4m3_unit;
    wrong += same(wide, plugin::e4m3_to_f32(bits)) ? 0 : 1;
  }
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace tenon::cpu::isa
