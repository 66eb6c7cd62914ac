#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/runtime/topology.hpp"

namespace tenon {

inline constexpr uint32_t max_threads = 1024;

/// The CPU affinity of a pool's threads. Its members are ordered by NUMA node, then fastest first.
struct ThreadPlan {
  /// By member: the hardware threads that it keeps to, or none if it may run anywhere.
  std::vector<std::vector<unsigned>> cpus;

  std::vector<uint32_t> numa_nodes;    ///< By member, numbered from 0.
  std::vector<unsigned> system_nodes;  ///< The operating system's id of each node.
  bool spin = false;                   ///< Whether a waiting thread stays awake for a while.

  uint32_t size() const { return static_cast<uint32_t>(cpus.size()); }
};

/// `requested` is 0 for one thread per core, within the quota.
ThreadPlan plan_threads(uint32_t requested, std::span<const Core> cores,
                        std::optional<uint32_t> quota);

}  // namespace tenon
