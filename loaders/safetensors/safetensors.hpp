#pragma once

#include <filesystem>
#include <vector>

#include "loaders/files/stored_tensor.hpp"

namespace tenon {

/// The checked tensor table of one file, sorted by name.
std::vector<StoredTensor> read_safetensors_file(const std::filesystem::path& path);

/// The tensors of a Hugging Face folder: those of model.safetensors, or else those of every shard
/// that model.safetensors.index.json names.
std::vector<StoredTensor> read_safetensors_folder(const std::filesystem::path& folder);

}  // namespace tenon
