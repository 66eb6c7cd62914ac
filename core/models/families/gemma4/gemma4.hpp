#pragma once

#include <cstdint>

#include "core/models/model_builder.hpp"

namespace tenon {

struct Gemma4Config {
  uint32_t per_layer_input = 0;       ///< The width of the per-layer embeddings (PLE); 0 for none.
  uint32_t num_kv_shared_layers = 0;  ///< The last layers, which read earlier layers' KV caches.
  uint32_t kv_shared_mlp_width = 0;   ///< The intermediate size of those layers.
  bool attention_k_eq_v = false;      ///< Global layers use their keys as values.
};

Operand build_gemma4(ModelBuilder& m);

}  // namespace tenon
