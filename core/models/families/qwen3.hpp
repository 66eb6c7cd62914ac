#pragma once

#include <cstdint>
#include <vector>

#include "core/models/family.hpp"
#include "core/models/model_builder.hpp"

// What Qwen3-VL and Qwen3.5 share with Qwen3, and with each other.

namespace tenon {

Operand build_qwen3(ModelBuilder& m);

/// The sections of M-RoPE, or `usual` if a GGUF file has none.
void read_gguf_rope_sections(const ConfigSource& file, std::vector<uint32_t> usual,
                             ModelConfig& config);
void write_gguf_rope_sections(const ModelConfig& config, ConfigSink& file);

}  // namespace tenon
