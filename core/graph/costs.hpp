// The cost model: the memory traffic and arithmetic of each op, for the profiler's roofline.
#pragma once

#include <cstdint>
#include <span>

#include <tenon/abi/step.h>

#include "core/graph/graph.hpp"

namespace tenon {

/// The least that any kernel must do for a node in one step.
struct Work {
  uint64_t bytes = 0;          ///< Of weights, as they were loaded, and of state. Each counts once.
  uint64_t multiply_adds = 0;  ///< Of matmuls, attention and recurrence.
};

/// Runs the cost rule of the node's op. `page_bytes` is the size of a page of the node's pool.
/// `top_k_ids` is the value that holds each row's experts; if it is empty, routing is taken to be
/// round-robin.
Work work_of(const Graph& graph, const Node& node, const tenon_step& step, uint64_t page_bytes,
             std::span<const float> top_k_ids);

namespace costs {

/// For an op that reads all its weights once, and applies each matrix to every row.
CostRule dense;

CostRule embed, lora, moe_experts, kv_write, attention, causal_conv1d, gated_delta, selective_scan;
CostRule latent_attention, indexer, compress;

}  // namespace costs
}  // namespace tenon
