#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/runtime/footprint.hpp"
#include "core/runtime/placement.hpp"

namespace tenon {

/// What decides the memory of a graph: its step limits, KV cache sizes and weight mode.
struct Demands {
  tenon_limits limits{};
  std::vector<uint32_t> page_limits;
  WeightMode weights = WeightMode::packed;
};

struct Fit {
  Placement placement;
  std::vector<DeviceMemory> memory;  ///< For each of its devices.
};

/// Places a graph so that no device's weights, cache and scratch are over its budget. If the policy
/// splits experts, their nodes are divided in the graph.
Fit fit(Graph& graph, const PlacementPolicy& policy, const Demands& demands, const Log& log = {});

/// Whether a device could hold a cache of that many pages, and scratch that has grown a little.
bool leaves_room(uint64_t budget, const DeviceMemory& memory, std::span<const uint32_t> pages);

}  // namespace tenon
