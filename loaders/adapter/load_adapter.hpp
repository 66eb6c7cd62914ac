#pragma once

#include <filesystem>
#include <string>

#include "core/models/adapter.hpp"
#include "core/models/checkpoint.hpp"

namespace tenon {

/// Opens a LoRA adapter for `base`: a PEFT folder or a GGUF file, whichever format the base has.
/// Every number in it is read once now, and is finite. The factors keep their file open.
///
/// Whether the family's graph has a product for each target is left to its builder.
Adapter load_adapter(std::string name, const std::filesystem::path& gguf_file_or_folder,
                     const Checkpoint& base);

/// The part of the same adapter that is for the model's vision encoder. Most have no targets there.
Adapter load_encoder_adapter(std::string name, const std::filesystem::path& gguf_file_or_folder,
                             const Checkpoint& encoder);

}  // namespace tenon
