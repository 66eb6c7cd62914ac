#pragma once

#include <cstdint>

#include <tenon/plugin/objects.hpp>

#include "prefetch.hpp"

namespace tenon::cpu {

inline constexpr uint32_t max_batch_rows = 264;

/// They change no result. The host times their values, which CMakeLists.txt lists for it.
struct Options {
  ReadPattern prefetch = ReadPattern::long_runs;

  /// The rows of activations that share each unpacked block of quantized weights.
  uint32_t tile_rows = 128;
};

Options read_options(plugin::Options given);

}  // namespace tenon::cpu
