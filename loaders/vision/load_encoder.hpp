#pragma once

#include <filesystem>

#include "core/models/checkpoint.hpp"

namespace tenon {

/// Where a model's vision encoder is: in its own folder, or in the mmproj file beside its GGUF
/// file. Empty if it has none.
std::filesystem::path find_encoder(const std::filesystem::path& gguf_file_or_folder);

/// Opens it as load_checkpoint() does a model, with its tensors in GGUF's layout.
Checkpoint load_encoder(const std::filesystem::path& mmproj_file_or_folder,
                        const ModelConfig& decoder);

}  // namespace tenon
