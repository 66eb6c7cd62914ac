#pragma once

#include <string_view>

#include "core/text/tokenizer/tokenizer_spec.hpp"
#include "loaders/files/json_field.hpp"

namespace tenon {

/// Applies the options in tokenizer_config.json by which a `tokenizer_class` of transformers
/// overrides tokenizer.json. `config` is config.json, and may be empty.
void apply_tokenizer_class(const JsonDocument& options, const JsonDocument& config,
                           TokenizerSpec& spec);

}  // namespace tenon
