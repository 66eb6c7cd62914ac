// Finding values in the text of JSON, with no tree. Each function takes valid JSON.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tenon::server {

/// Calls `visit` with each member of an object, or with each item of an array and an empty key.
/// `key` has its quotes and escapes. It takes time in proportion to the text.
void for_each_child(std::string_view json,
                    const std::function<void(std::string_view key, std::string_view value)>& visit);

/// Without white space. `respell` gives each string's new text.
std::string compact_json(std::string_view json,
                         const std::function<std::string(std::string_view)>& respell);

/// The text of the value that starts at `at`, inside an object or an array.
std::string_view value_at(std::string_view json, size_t at);

/// Where the string that opens at `at` ends: just past its quote. This one takes any text.
size_t end_of_string(std::string_view json, size_t at);

}  // namespace tenon::server
