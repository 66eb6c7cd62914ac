// Graphs of single kernels with made-up weights, and what one step of each costs.
#pragma once

#include <cstdint>

#include "core/graph/graph.hpp"

namespace tenon::benchmarks {

struct Workload {
  Graph graph;
  uint32_t rows = 1;      ///< Of the one sequence in a step.
  uint32_t position = 0;  ///< Of its first row. The cache is full up to there.
  double bytes = 0;       ///< Of weights and cache, each counted once.
  double multiply_adds = 0;
};

struct AttentionShape {
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
};

/// A chain of products that lead from `narrow` columns to `wide` and back.
Workload linear_workload(const Encoding& encoding, uint32_t narrow, uint32_t wide, uint32_t rows);

/// Layers that each write their rows to an F16 cache, and attend to it.
Workload attention_workload(AttentionShape shape, uint32_t position, uint32_t rows);

/// The 1,393 products that Qwen3-30B-A3B makes to decode a token, all in Q4_K: 1.71 GB.
Workload qwen3_30b_token_workload();

}  // namespace tenon::benchmarks
