#pragma once

#include "core/models/checkpoint.hpp"
#include "loaders/gguf/gguf_file.hpp"

namespace tenon {

/// Reads the metadata, and the two things that GGUF keeps in tensors: the size of the vocabulary
/// and the divisors of RoPE's frequencies.
ModelConfig read_gguf_config(const GgufFile& file);

}  // namespace tenon
