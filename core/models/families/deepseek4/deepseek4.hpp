#pragma once

#include <cstdint>
#include <vector>

#include "core/models/model_builder.hpp"

namespace tenon {

struct Deepseek4Config {
  /// Besides its window, a layer attends to one compressed entry for each `stride` tokens.
  struct Compression {
    uint32_t stride = 0;     ///< 0 for none.
    bool is_sparse = false;  ///< CSA, whose groups overlap and are indexed. Else it is HCA.
  };

  uint32_t window = 0;
  std::vector<Compression> compression;  ///< By layer.
  float window_theta = 0;  ///< The RoPE of layers without compression, which is never scaled.

  uint32_t query_rank = 0;
  uint32_t output_groups = 0;
  uint32_t output_rank = 0;
  uint32_t index_heads = 0;
  uint32_t index_dim = 0;
  uint32_t index_top_k = 0;

  // Manifold-constrained hyper-connections (mHC): several residual streams, mixed at each block.
  uint32_t streams = 0;
  uint32_t sinkhorn_iterations = 0;
  float mixing_epsilon = 0;

  std::vector<bool> routes_by_hash;  ///< By layer: whether a table has each token's experts.
  uint32_t shared_experts = 0;
  float swiglu_limit = 0;
};

Operand build_deepseek4(ModelBuilder& m);

}  // namespace tenon
