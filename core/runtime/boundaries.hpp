#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/runtime/placement.hpp"

namespace tenon {

/// The buffers and copies for the values that cross a segment's boundary. Devices that share the
/// host's memory need no copies; the others exchange values through the host.
struct Boundaries {
  /// A buffer, shared by values whose lifetimes do not overlap.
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
  struct Bindings {
    std::vector<Binding> bindings;
    std::vector<Copy> uploads;    ///< Before it runs.
    std::vector<Copy> downloads;  ///< After it has run.
  };

  std::vector<Slot> slots;
  std::vector<Bindings> segments;                 ///< One for each of the placement's.
  std::vector<std::optional<size_t>> host_slots;  ///< By value.
};

Boundaries plan_boundaries(const Graph& graph, const Placement& placement,
                           const tenon_limits& limits);

}  // namespace tenon
