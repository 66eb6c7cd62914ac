// The Mamba-2 layer of hybrid models.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {

struct MambaConfig {
  uint32_t heads = 0;
  uint32_t head_dim = 0;
  uint32_t state_dim = 0;
  uint32_t groups = 0;  ///< Of heads that share B and C, and are normalized together.

  uint32_t inner() const { return heads * head_dim; }
};

/// Its roles all begin with "mamba_".
Mixed mamba_mixer(ModelBuilder& m, Operand x, const MambaConfig& c);

/// Refuses a `time_step_limit` that limits anything.
void refuse_step_limit(const ConfigSource& file, std::string_view key);

/// GGUF's `ssm.*` keys, with the convolution's taps. A model without recurrent layers needs none.
MambaConfig read_gguf_mamba(const ConfigSource& file, ModelConfig& config);
void write_gguf_mamba(const ModelConfig& config, const MambaConfig& c, ConfigSink& file);

void add_gguf_mamba_names(GgufFormat& format);

/// Gives its vectors the shapes that llama.cpp expects.
void shape_mamba_for_gguf(Checkpoint& checkpoint, const MambaConfig& c);

}  // namespace tenon
