#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

// Four floats at a time, which every baseline CPU has. Each operation is the IEEE one in each lane,
// so results are the same everywhere.

namespace tenon::lanes {

constexpr size_t width = 4;
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

inline Floats splat(float value) { return Floats{value, value, value, value}; }

inline Floats load(const float* values) {
  Floats result;
  std::memcpy(&result, values, sizeof result);
  return result;
}

inline Floats max(Floats a, Floats b) { return a > b ? a : b; }

/// Replaces `values` by `function` of them. The last group is padded with zeros.
template <class Function>
void transform(std::span<float> values, Function function) {
  const size_t whole = values.size() / width * width;
  for (size_t i = 0; i < whole; i += width) {
    const Floats result = function(load(&values[i]));
    std::memcpy(&values[i], &result, sizeof result);
  }
  Floats rest{};
  for (size_t i = whole; i < values.size(); ++i) rest[i - whole] = values[i];
  rest = function(rest);
  for (size_t i = whole; i < values.size(); ++i) values[i] = rest[i - whole];
}

}  // namespace tenon::lanes
