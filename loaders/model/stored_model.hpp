#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "loaders/files/stored_tensor.hpp"

// A model or an adapter as it lies on the disk, whether or not Tenon can run it.

namespace tenon {

/// By a name that stays when the model is moved: a file's path within the folder, or "shard 1" and
/// so on for GGUF.
using StoredFiles = std::map<std::string, std::filesystem::path>;

/// The mmproj file that lies beside a GGUF model, or above it in a cached repository. Else empty.
std::filesystem::path find_mmproj(const std::filesystem::path& gguf_file);

/// The files of the weights that a model runs without. Where a pin is required, a loader may open
/// only those that Pinner::verify returns.
StoredFiles optional_weights(const std::filesystem::path& gguf_file_or_folder);

/// Every file that loading it may read. `left_out` are optional weights, which are not even opened.
StoredFiles stored_files(const std::filesystem::path& gguf_file_or_folder,
                         const StoredFiles& left_out = {});

std::vector<StoredTensor> stored_tensors(const std::filesystem::path& gguf_file_or_folder,
                                         const StoredFiles& left_out = {});

/// What its files call its architecture. Empty if they do not say.
std::string stored_architecture(const std::filesystem::path& gguf_file_or_folder);

}  // namespace tenon
