#include "core/models/rope_frequencies.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/support/error.hpp"

namespace tenon {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// GGUF marks an unrotated pair by dividing its frequency by 1e30. Frequencies below this become 0,
/// since they would fill kernels with denormals.
constexpr double least_frequency = 1e-29;

/// Rounded to f32 at each stage, as in training: at long positions the last bit changes the angle.
float base_frequency(const RopeConfig& rope, uint32_t pair) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(rope.dimensions);
  return 1.0F / static_cast<float>(std::pow(rope.theta, double{exponent}));
}

/// Llama 3 interpolates the pairs that turn few times in the original context, and not fast ones.
double llama3_interpolation(const RopeConfig& rope, double frequency) {
  const double turns = rope.original_context * frequency / full_turn;
  if (turns >= rope.high_frequency_factor) return 0;
  if (turns <= rope.low_frequency_factor) return 1;
  return (rope.high_frequency_factor - turns) /
         (rope.high_frequency_factor - rope.low_frequency_factor);
}

/// YaRN (NTK-by-parts) interpolates slow pairs too, on a ramp that is linear in the pair's index.
double yarn_interpolation(const RopeConfig& rope, uint32_t pair) {
  const auto pair_that_turns = [&](double turns) {
    return rope.dimensions * std::log(rope.original_context / (turns * full_turn)) /
           (2 * std::log(rope.theta));
  };
  double low = pair_that_turns(rope.beta_fast);
  double high = pair_that_turns(rope.beta_slow);
  low = std::max(rope.truncate ? std::floor(low) : low, 0.0);
  high = std::min(rope.truncate ? std::ceil(high) : high, rope.dimensions - 1.0);
  return std::clamp((pair - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

/// How far a pair is interpolated: 0 keeps its frequency, and 1 divides that by `factor`.
double interpolation(const RopeConfig& rope, uint32_t pair, double frequency) {
  switch (rope.scaling) {
    case RopeConfig::Scaling::linear: return 1;
    case RopeConfig::Scaling::llama3: return llama3_interpolation(rope, frequency);
    case RopeConfig::Scaling::yarn: return yarn_interpolation(rope, pair);
    case RopeConfig::Scaling::none: break;
  }
  return 0;
}

}  // namespace

std::vector<float> rope_frequencies(const RopeConfig& rope, bool long_rope) {
  const bool is_long = long_rope && !rope.long_divisors.empty();
  const std::vector<float>& divisors = is_long ? rope.long_divisors : rope.divisors;
  const uint32_t pairs = rope.dimensions / 2;
  if (pairs == 0 || rope.dimensions % 2 != 0) {
    fail(ErrorKind::invalid_file, "RoPE cannot rotate {} dimensions", rope.dimensions);
  }
  if (!divisors.empty() && divisors.size() != pairs) {
    fail(ErrorKind::invalid_file, "RoPE has {} pairs, but {} frequency factors", pairs,
         divisors.size());
  }
  std::vector<float> frequencies(pairs);
  for (uint32_t pair = 0; pair < pairs; ++pair) {
    const double base = base_frequency(rope, pair);
    double frequency = std::lerp(base, base / rope.factor, interpolation(rope, pair, base));
    if (!divisors.empty()) frequency /= divisors[pair];
    if (!(frequency >= 0 && frequency <= 1e4)) {
      fail(ErrorKind::invalid_file, "the RoPE settings give pair {} a frequency of {}", pair,
           frequency);
    }
    frequencies[pair] = frequency < least_frequency ? 0 : static_cast<float>(frequency);
  }
  return frequencies;
}

uint32_t long_rope_start(const ModelConfig& model) {
  if (!model.rope.long_divisors.empty()) return model.rope.original_context;
  if (model.sliding && !model.sliding->rope.long_divisors.empty()) {
    return model.sliding->rope.original_context;
  }
  return UINT32_MAX;
}

}  // namespace tenon
