#pragma once

#include <cstdint>

#include "core/models/model_config.hpp"
#include "loaders/gguf/gguf_file.hpp"

namespace tenon {

struct GgufConfig {
  ModelConfig model;
  uint32_t blocks = 0;  ///< The model's layers, and after them any that draft further tokens.
};

/// Reads the metadata, and what GGUF keeps only in tensors, such as the size of the vocabulary.
GgufConfig read_gguf_config(const GgufFile& file);

}  // namespace tenon
