#pragma once

#include <cstdint>

namespace tenon {

/// The heads of Qwen3.5's linear-attention (Gated DeltaNet) layers.
struct DeltaConfig {
  uint32_t key_heads = 0;
  uint32_t value_heads = 0;
  uint32_t key_dim = 0;
  uint32_t value_dim = 0;
};

}  // namespace tenon
