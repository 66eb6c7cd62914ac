#pragma once

#include "core/models/family.hpp"
#include "loaders/gguf/gguf_file.hpp"
#include "loaders/metadata/config_reader.hpp"

namespace tenon {

/// Reads RoPE from the settings, and from the tensors that hold the divisors of its frequencies.
/// `model` has its heads and context.
void read_gguf_rope(const GgufFile& file, const ConfigReader& settings, const GgufFormat& format,
                    ModelConfig& model);

}  // namespace tenon
