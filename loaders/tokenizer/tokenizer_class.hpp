#pragma once

#include <string_view>

#include "core/text/tokenizer/tokenizer_spec.hpp"
#include "loaders/files/json_field.hpp"

namespace tenon {

/// Applies the options in tokenizer_config.json by which a `tokenizer_class` of transformers
/// overrides tokenizer.json. `model_type` is that of config.json, and may be empty.
void apply_tokenizer_class(const JsonDocument& options, std::string_view model_type,
                           TokenizerSpec& spec);

}  // namespace tenon
