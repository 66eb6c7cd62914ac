#pragma once

#include <cstdint>
#include <string_view>

#include "core/models/model_config.hpp"
#include "loaders/gguf/gguf_file.hpp"

namespace tenon {

struct GgufConfig {
  ModelConfig model;
  uint32_t blocks = 0;  ///< The model's layers, and after them any that draft further tokens.
};

/// Whether a ConfigKey's name is a whole GGUF key, and not one under the architecture.
inline bool is_whole_key(std::string_view name) { return name.starts_with("tokenizer."); }

/// Reads the metadata, and what GGUF keeps only in tensors, such as the size of the vocabulary.
GgufConfig read_gguf_config(const GgufFile& file);

}  // namespace tenon
