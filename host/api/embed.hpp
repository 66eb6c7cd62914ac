// What embedding models and rerankers share.
#pragma once

#include <string_view>

#include "host/api/model.hpp"

namespace tenon::library {

/// The most tokens that an input keeps. A smaller `context` setting does not lower it, since that
/// would change the results: an input between the two is an error.
size_t max_input_tokens(const LoadedModel& model);

/// The text of one of the model's prompts. `name` is null for its default one.
std::string_view find_prompt(const SentenceSettings& settings, const char* name);

}  // namespace tenon::library
