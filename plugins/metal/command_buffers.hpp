#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "driver.hpp"

namespace tenon::gpu {

/// About one layer. The planner knows no layers, so a count stands in for them.
inline constexpr size_t launches_per_command_buffer = 16;

/// Splits a run, since the GPU's watchdog aborts a command buffer that takes too long, as the
/// prefill of a whole model may.
inline std::vector<std::span<const Launch>> split_into_command_buffers(
    std::span<const Launch> launches) {
  std::vector<std::span<const Launch>> parts;
  while (!launches.empty()) {
    parts.push_back(launches.first(std::min(launches.size(), launches_per_command_buffer)));
    launches = launches.subspan(parts.back().size());
  }
  return parts;
}

}  // namespace tenon::gpu
