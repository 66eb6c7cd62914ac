#pragma once

#include "core/text/tokenizer/tokenizer_spec.hpp"
#include "loaders/files/json_field.hpp"

namespace tenon {

/// Reads one step of a tokenizer.json's `post_processor`: the tokens that stand around a text, and
/// between a pair of texts.
void read_post_processor(JsonField step, TokenizerSpec& spec);

}  // namespace tenon
