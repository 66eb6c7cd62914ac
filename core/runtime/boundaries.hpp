#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/runtime/placement.hpp"

namespace tenon {

/// How values pass between segments, and to and from the host: where each is kept, and which
/// copies that takes. Devices that share the host's memory need none, and the others exchange
/// values through it.
struct Boundaries {
  /// A block of memory, which values whose lifetimes do not overlap use in turn.
  struct Slot {
    std::optional<size_t> device;  ///< Nothing for the host's memory.
    size_t bytes = 0;
  };
  struct Binding {
    ValueId value = 0;
    size_t slot = 0;
  };
  struct Copy {
    ValueId value = 0;
    size_t host_slot = 0;
    size_t device_slot = 0;
  };
  struct Segment {
    std::vector<Binding> bindings;
    std::vector<Copy> uploads;    ///< Before it runs.
    std::vector<Copy> downloads;  ///< After it has run.
  };

  std::vector<Slot> slots;
  std::vector<Segment> segments;                  ///< One for each of the placement's.
  std::vector<std::optional<size_t>> host_slots;  ///< By value.
};

Boundaries plan_boundaries(const Graph& graph, const Placement& placement,
                           const tenon_limits& limits);

}  // namespace tenon
