#pragma once

#include <filesystem>
#include <vector>

#include "loaders/files/stored_tensor.hpp"
#include "loaders/gguf/metadata.hpp"

namespace tenon {

/// What one GGUF file says about itself. For a model, which may span files, use GgufFile.
struct GgufHeader {
  GgufMetadata metadata;
  std::vector<StoredTensor> tensors;
};

GgufHeader read_gguf_header(const std::filesystem::path& path);

}  // namespace tenon
