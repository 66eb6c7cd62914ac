#pragma once

#include <string_view>

namespace tenon::server {

/// Case, dashes and underscores do not count, so `maxTokens` is `max_tokens`.
bool is_same_name(std::string_view given, std::string_view known);

/// Whether `given` is probably a misspelling of `known`, or the same name in another style. A name
/// that has a meaning of its own, as `context` has beside `content`, is no misspelling.
bool is_near_miss(std::string_view given, std::string_view known);

}  // namespace tenon::server
