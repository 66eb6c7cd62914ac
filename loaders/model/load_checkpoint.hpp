#pragma once

#include <filesystem>

#include "core/models/checkpoint.hpp"
#include "core/support/log.hpp"

namespace tenon {

/// Opens a GGUF file (any shard of a split one) or a Hugging Face folder. Weights are read later,
/// through the tensors, which keep their files open.
///
/// Every number in the config is in range, and every tensor lies inside its file. Whether the
/// tensors are the ones that the config calls for is left to the family's graph builder.
Checkpoint load_checkpoint(const std::filesystem::path& gguf_file_or_folder, const Log& log);

/// Throws if a model asks for something that Tenon lacks, and leaves every other fault to the load.
/// It needs no weights: a Hugging Face folder may lack them, and a GGUF file may end behind its
/// header.
void require_supported(const std::filesystem::path& gguf_start_or_folder);

}  // namespace tenon
