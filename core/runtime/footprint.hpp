#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/runtime/placement.hpp"
#include "core/runtime/weight_mode.hpp"

namespace tenon {

/// What a model holds on one device, in bytes.
struct DeviceMemory {
  uint64_t weights = 0;
  uint64_t mapped = 0;  ///< Memory-mapped weights, which `weights` does not count.
  std::array<uint64_t, max_page_groups> page{};  ///< By group, over the device's layers.
  uint64_t scratch = 0;  ///< With the buffers for values that enter and leave it.

  /// The size of the KV cache and recurrent state, with that many pages in each group.
  uint64_t cache(std::span<const uint32_t> pages) const;
};

/// What each of a placement's devices would hold. The scratch of one that cannot measure its plans
/// is a guess.
std::vector<DeviceMemory> measure_footprints(const Graph& graph, const Placement& placement,
                                             const tenon_limits& limits, WeightMode mode);

}  // namespace tenon
