// The settings of sentence-transformers that bear on an embedding model's input and output.
#pragma once

#include <filesystem>

#include "loaders/gguf/gguf_writer.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon {

SentenceSettings read_sentence_settings(const std::filesystem::path& folder);

/// GGUF has no keys for these, so they are Tenon's own: `tenon.embedding.*`.
SentenceSettings read_sentence_settings(const GgufMetadata& metadata);
void write_sentence_settings(const SentenceSettings& settings, GgufFields& fields);

/// Whether sentence-transformers lowers a text before the folder's tokenizer sees it.
bool lowers_sentences(const std::filesystem::path& folder);

}  // namespace tenon
