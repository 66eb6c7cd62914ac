#pragma once

#include "core/text/tokenizer/tokenizer_spec.hpp"
#include "loaders/files/json_field.hpp"

namespace tenon {

/// What a tokenizer.json describes, which does not include which tokens are BOS and EOS. The result
/// points into `file`.
TokenizerSpec read_tokenizer_json(const JsonDocument& file);

/// An entry of tokenizer.json's `added_tokens` or of tokenizer_config.json's
/// `added_tokens_decoder`.
TokenizerSpec::AddedToken read_added_token(JsonField entry, TokenId id);

}  // namespace tenon
