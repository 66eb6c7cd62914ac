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

/// A non-empty object, left open after the key of one more member.
inline std::string open_member(const Json& object, std::string_view key) {
  std::string text = to_text(object);
  text.back() = ',';
  return text.append("\"").append(key).append("\":");
}

/// A non-empty object, with one more member whose value is JSON already.
inline std::string with_member(const Json& object, std::string_view key, std::string_view json) {
  return open_member(object, key).append(json).append("}");
}

inline std::string named_event(const std::string& name, const std::string& data) {
  return "event: " + name + "\ndata: " + data + "\n\n";
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

inline Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

}  // namespace tenon::server
