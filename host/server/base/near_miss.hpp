#pragma once

#include <string_view>

namespace tenon::server {

/// Whether `given` is probably a misspelling of `known`. Case, dashes and underscores do not count,
/// so `maxTokens` is one of `max_tokens`.
bool is_near_miss(std::string_view given, std::string_view known);

}  // namespace tenon::server
