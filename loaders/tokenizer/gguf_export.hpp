#pragma once

#include <cstdint>
#include <filesystem>

#include "core/support/log.hpp"
#include "loaders/gguf/gguf_writer.hpp"

namespace tenon {

/// Adds a folder's tokenizer, chat template and sampling settings to a GGUF file's fields. Fails if
/// the format has no name for the tokenizer's rules. `vocabulary` is the model's number of tokens.
/// With `ranked_merges`, a SentencePiece vocabulary is stored with its merges, and not as scores.
void export_text_assets(const std::filesystem::path& folder, bool ranked_merges,
                        uint32_t vocabulary, GgufFields& fields, const Log& log);

}  // namespace tenon
