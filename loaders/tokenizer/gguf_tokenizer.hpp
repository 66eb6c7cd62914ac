#pragma once

#include "core/text/tokenizer/tokenizer_spec.hpp"
#include "loaders/gguf/metadata.hpp"

namespace tenon {

/// The vocabulary, and the rules that the file's tokenizer and pre-tokenizer names stand for.
struct GgufTokenizer {
  TokenizerSpec spec;     ///< Points into the metadata. It has no BOS, EOS, prefix or suffix yet.
  bool adds_bos = false;  ///< What this kind of tokenizer does where the file does not say.
};

GgufTokenizer read_gguf_tokenizer(const GgufMetadata& metadata);

}  // namespace tenon
