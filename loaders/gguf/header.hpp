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

/// How much of a model is at hand. Its start may end anywhere behind the first file's header.
enum class GgufExtent { whole, start };

GgufHeader read_gguf_header(const std::filesystem::path& path,
                            GgufExtent extent = GgufExtent::whole);

}  // namespace tenon
