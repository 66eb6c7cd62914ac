// The definition of KV cache quantization: what each format keeps of a key or a value.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include <tenon/plugin/half.hpp>
#include <tenon/plugin/kv_format.hpp>

namespace tenon::reference {

using plugin::KvBlock;
using plugin::KvFormat;

struct QuantizedBlock {
  float scale = 0;
  KvBlock codes{};
};

inline float round_to_f16(float x) { return plugin::f16_to_f32(plugin::f32_to_f16(x)); }

inline KvBlock hadamard(KvBlock y) {
  for (size_t distance = 1; distance < y.size(); distance *= 2) {
    for (size_t i = 0; i < y.size(); ++i) {
      if ((i & distance) != 0) continue;
      const float other = y[i + distance];
      y[i + distance] = y[i] - other;
      y[i] += other;
    }
  }
  return y;
}

inline float largest_magnitude(const KvBlock& y) {
  float largest = 0;
  for (const float element : y) {
    if (std::abs(element) > largest || std::isnan(element)) largest = std::abs(element);
  }
  return largest;
}

inline QuantizedBlock quantize_q8(const KvBlock& y) {
  QuantizedBlock block{round_to_f16(largest_magnitude(y) / 127)};
  for (size_t i = 0; i < y.size() && block.scale != 0; ++i) {
    block.codes[i] = std::clamp(std::nearbyint(y[i] / block.scale), -127.0F, 127.0F);
  }
  return block;
}

inline float nearest_q4_level(float magnitude) {
  const float* level = plugin::kv_q4_levels.data();
  while (*level != 127 && magnitude > (level[0] + level[1]) / 2) ++level;
  return *level;
}

inline QuantizedBlock quantize_q4(const KvBlock& y) {
  const float largest = largest_magnitude(y);
  QuantizedBlock best;
  float best_fit = 0;
  for (const float peak : plugin::kv_q4_peaks) {
    KvBlock codes;
    float overlap = 0;
    float energy = 0;
    for (size_t i = 0; i < y.size(); ++i) {
      const float level = nearest_q4_level(std::abs(y[i]) * (peak / largest));
      codes[i] = y[i] < 0 ? -level : level;
      overlap = std::fma(codes[i], y[i], overlap);
      energy += level * level;
    }
    const float scale = overlap / energy;
    if (peak == plugin::kv_q4_peaks.front() || scale * overlap > best_fit) {
      best = {round_to_f16(scale), codes};
      best_fit = scale * overlap;
    }
  }
  return best;
}

/// x: [head_dim] -> kept: [head_dim]
inline void round_head(KvFormat format, const float* x, size_t head_dim, float* kept) {
  if (format == KvFormat::f32 || format == KvFormat::f16) {
    for (size_t i = 0; i < head_dim; ++i) {
      kept[i] = format == KvFormat::f16 ? round_to_f16(x[i]) : x[i];
    }
    return;
  }
  for (size_t first = 0; first < head_dim; first += plugin::kv_block_size) {
    const size_t count = std::min(plugin::kv_block_size, head_dim - first);
    KvBlock padded{};
    std::copy_n(x + first, count, padded.begin());
    const KvBlock y = hadamard(padded);
    const auto [scale, codes] = format == KvFormat::q8 ? quantize_q8(y) : quantize_q4(y);
    const KvBlock restored = hadamard(codes);
    for (size_t i = 0; i < count; ++i) {
      kept[first + i] = scale * restored[i] / plugin::kv_block_size;
    }
  }
}

}  // namespace tenon::reference
