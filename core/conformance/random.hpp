#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace tenon::conformance {

/// SplitMix64. The standard library's distributions differ between vendors, and a seed must repeat
/// a failure on another machine.
class Random {
 public:
  Random(uint64_t seed, std::string_view name) : state_(seed) {
    for (const char letter : name) state_ = bits() + static_cast<uint8_t>(letter);
  }

  uint64_t bits() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }

  /// Both ends are included.
  int between(int low, int high) {
    return low + static_cast<int>((bits() >> 32) * static_cast<uint64_t>(high - low + 1) >> 32);
  }

  /// In (0, 1].
  float unit() { return static_cast<float>((bits() >> 40) + 1) * 0x1p-24F; }

  float sign() { return (bits() & 1) != 0 ? 1.0F : -1.0F; }

  float normal() {
    const float radius = std::sqrt(-2 * std::log(unit()));
    return radius * std::cos(2 * std::numbers::pi_v<float> * unit());
  }

 private:
  uint64_t state_;
};

}  // namespace tenon::conformance
