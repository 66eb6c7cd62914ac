#pragma once

#include <cstdint>
#include <span>

#include <tenon/abi/step.h>

#include "core/graph/graph.hpp"

namespace tenon {

/// The least that any kernel must do for a node in one step.
struct Work {
  uint64_t bytes = 0;          ///< Of weights, as they were loaded, and of state. Each counts once.
  uint64_t multiply_adds = 0;  ///< Of products, attention and recurrence.
};

/// `page_bytes` is that of the node's pool. `choices` is the value that holds the experts that each
/// row chose; if it is empty, the rows are taken to have chosen them in turn.
Work work_of(const Graph& graph, const Node& node, const tenon_step& step, uint64_t page_bytes,
             std::span<const float> choices);

}  // namespace tenon
