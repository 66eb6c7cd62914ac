// One block of a head's dimensions for all the tokens of a page, quantized as abi/state.md says.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include <tenon/plugin/kv_format.hpp>

#include "kv/hadamard.hpp"
#include "math.hpp"
#include "page_pool.hpp"

namespace tenon::cpu {

inline constexpr size_t tile_codes = kv_block_size * page_tokens;

inline F16 to_f16(float x) {
  F16 rounded[lanes];
  store(rounded, splat(x));
  return rounded[0];
}

inline float to_float(F16 x) {
  const F16 padded[lanes] = {x};
  return load(padded)[0];
}

struct Q8Tile {
  F16 scales[page_tokens];
  int8_t codes[tile_codes];

  /// Stores a token's block as the codes `first`, `first + stride` and so on.
  void write(size_t slot, const KvBlock& y, size_t first, size_t stride) {
    scales[slot] = to_f16(largest_magnitude(y.data(), y.size()) / 127);
    const float scale = to_float(scales[slot]);
    int8_t rounded[kv_block_size];
    for (size_t i = 0; i < kv_block_size; i += lanes) {
      // A scale of zero makes a NaN or an infinity here, and then any code will do.
      isa::store_int8(rounded + i, clamp(load(&y[i]) / scale, 127));
    }
    for (size_t i = 0; i < kv_block_size; ++i) codes[first + i * stride] = rounded[i];
  }

  const int8_t* read(int8_t* /*buffer*/) const { return codes; }
};

/// A code is the index of a level, plus 8 if it is negative.
struct Q4Tile {
  F16 scales[page_tokens];
  uint8_t pairs[tile_codes / 2];  ///< The first half of the codes is in the low nibbles.

  void write(size_t slot, const KvBlock& y, size_t first, size_t stride) {
    const auto [gain, scale] = best_fit(y);
    scales[slot] = to_f16(scale);
    uint32_t codes[kv_block_size];
    for (size_t i = 0; i < kv_block_size; ++i) {
      codes[i] = y[i] < 0 ? 8 : 0;
      TENON_UNROLL for (size_t j = 1; j < levels.size(); ++j) {
        codes[i] += std::abs(y[i]) * gain > below(j) ? 1 : 0;
      }
    }
    for (size_t i = 0, at = first; i < kv_block_size; ++i, at += stride) {
      const size_t shift = at / std::size(pairs) * 4;
      uint8_t& pair = pairs[at % std::size(pairs)];
      pair = static_cast<uint8_t>((pair & 0xf0U >> shift) | codes[i] << shift);
    }
  }

  /// Widens the codes to their levels.
  TENON_INLINE const int8_t* read(int8_t* buffer) const {
    static constexpr auto table = [] {
      std::array<int8_t, 16> all{};
      for (size_t i = 0; i < 16; ++i)
        all[i] = static_cast<int8_t>(levels[i % 8] * (i < 8 ? 1 : -1));
      return all;
    }();
    TENON_UNROLL for (size_t at = 0; at < std::size(pairs); at += sizeof(Words)) {
      isa::look_up_nibbles(table.data(), pairs + at, buffer + at, buffer + std::size(pairs) + at);
    }
    return buffer;
  }

 private:
  static constexpr auto levels = plugin::kv_q4_levels;
  static constexpr auto peaks = plugin::kv_q4_peaks;

  struct Fit {
    float gain;
    float scale;
  };

  /// The decision boundary between a level and the one below it.
  static constexpr float below(size_t level) { return (levels[level - 1] + levels[level]) / 2; }

  /// Searches for the scale with the least squared error. Each lane tries one of `peaks`.
  static Fit best_fit(const KvBlock& y) {
    const float largest = largest_magnitude(y.data(), y.size());
    float scales[peaks.size()];
    float fits[peaks.size()];
    for_each_vector(peaks.size(), [&](size_t at, auto size) {
      const Floats gains = load(&peaks[at], size) / largest;
      Floats overlap{};
      Floats energy{};
      for (const float element : y) {
        const Floats magnitude = splat(std::abs(element));
        Floats level = splat(levels[0]);
        TENON_UNROLL for (size_t j = 1; j < levels.size(); ++j) {
          level = magnitude * gains > below(j) ? splat(levels[j]) : level;
        }
        overlap = fma(level, magnitude, overlap);
        energy = fma(level, level, energy);
      }
      store(scales + at, overlap / energy, size);
      store(fits + at, overlap / energy * overlap, size);
    });
    const auto best = static_cast<size_t>(std::ranges::max_element(fits) - fits);
    return {peaks[best] / largest, scales[best]};
  }
};

}  // namespace tenon::cpu
