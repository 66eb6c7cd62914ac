// What a model's files say about sampling: generation_config.json, and its keys in GGUF.
#pragma once

#include <filesystem>

#include "loaders/gguf/gguf_writer.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon {

TextAssets::Sampling read_sampling_settings(const std::filesystem::path& folder);
TextAssets::Sampling read_sampling_settings(const GgufMetadata& metadata);

/// Fails if they hold a setting that Tenon cannot follow, since the file would lose it.
void write_sampling_settings(const TextAssets::Sampling& sampling, GgufFields& fields);

}  // namespace tenon
