#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "loaders/files/stored_tensor.hpp"
#include "loaders/gguf/header.hpp"
#include "loaders/gguf/metadata.hpp"

namespace tenon {

/// A GGUF file, or the set of them that a split model is. Opening reads and checks the headers
/// only. Tensor types that no backend takes are listed like any other.
///
///     const GgufFile file(path);
///     const auto name = file.metadata().find<std::string_view>("general.name");
class GgufFile {
 public:
  /// `path` may be any shard of a split model: the others are found beside it, by name.
  explicit GgufFile(const std::filesystem::path& path, GgufExtent extent = GgufExtent::whole);

  /// The same, with what Ollama spells in its own way as llama.cpp would have it.
  static GgufFile of_model(const std::filesystem::path& path,
                           GgufExtent extent = GgufExtent::whole);

  /// The first shard's, if there are several.
  const GgufMetadata& metadata() const { return metadata_; }

  /// Of all shards, in the order of their tables. Each keeps its own file open.
  std::span<const StoredTensor> tensors() const { return tensors_; }

  std::span<const std::filesystem::path> shards() const { return shards_; }

 private:
  std::vector<std::filesystem::path> shards_;
  GgufMetadata metadata_;
  std::vector<StoredTensor> tensors_;
};

}  // namespace tenon
