#pragma once

#include <filesystem>

#include "core/models/model_config.hpp"
#include "core/support/log.hpp"
#include "loaders/gguf/gguf_writer.hpp"

namespace tenon {

/// Adds a folder's tokenizer, chat template and sampling settings to a GGUF file's fields. Fails if
/// the format has no name for the tokenizer's rules.
void export_text_assets(const std::filesystem::path& folder, const ModelConfig& config,
                        GgufFields& fields, const Log& log);

}  // namespace tenon
