#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

// Slow to compile: only for the files that build JSON.

namespace tenon::server {

using Json = nlohmann::ordered_json;

/// A message may quote bytes that are not UTF-8, so those are replaced.
inline std::string to_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

inline Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

}  // namespace tenon::server
