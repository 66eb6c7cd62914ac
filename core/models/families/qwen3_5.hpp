#pragma once

#include <cstdint>
#include <functional>

#include "core/models/family.hpp"
#include "core/models/model_builder.hpp"

namespace tenon {

/// The heads of Qwen3.5's linear-attention (Gated DeltaNet) layers.
struct DeltaConfig {
  uint32_t key_heads = 0;
  uint32_t value_heads = 0;
  uint32_t key_dim = 0;
  uint32_t value_dim = 0;

  /// Of the queries, keys and values together.
  uint32_t channels() const { return 2 * key_heads * key_dim + value_heads * value_dim; }
};

/// What such a layer makes of its input. Its relatives store these matrices in other ways.
struct DeltaProjections {
  Operand qkv;
  Operand gate;
  Operand beta;
  Operand alpha;
  uint32_t head_order = TENON_HEADS_GROUPED;
};

/// The two kinds of layer, before their output projections. `gate` is a TENON_ACTIVATION_ constant.
Operand gated_attention(ModelBuilder& m, Operand x, const std::function<Operand(Heads)>& attend);
Operand gated_delta_net(ModelBuilder& m, Operand x, uint32_t gate);

Operand build_delta_hybrid(ModelBuilder& m, DeltaProjections (*project)(ModelBuilder&, Operand));

/// Which layers are recurrent, and the size of their value heads.
void read_gguf_delta(const ConfigSource& file, ModelConfig& config);
void write_gguf_delta(const ModelConfig& config, ConfigSink& file);

ModelFamily qwen3_5_family();

}  // namespace tenon
