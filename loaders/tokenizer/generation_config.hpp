// What a model's files say about sampling: generation_config.json, and its keys in GGUF.
#pragma once

#include <filesystem>

#include "loaders/gguf/gguf_writer.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon {

GenerationConfig read_generation_config(const std::filesystem::path& folder);
GenerationConfig read_generation_config(const GgufMetadata& metadata);

/// Fails if they hold a setting that Tenon cannot follow, since the file would lose it.
void write_generation_config(const GenerationConfig& config, GgufFields& fields);

}  // namespace tenon
