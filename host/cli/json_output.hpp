#pragma once

#include <nlohmann/json.hpp>

#include "host/cli/streams.hpp"

// Slow to compile: only for the commands that build or read JSON.

namespace tenon::cli {

using Json = nlohmann::ordered_json;

inline std::string text_at(const Json& object, const char* key) {
  return object.at(key).get<std::string>();
}

/// A path need not be UTF-8, so invalid bytes are replaced.
inline void print_json(const Json& value) {
  print(value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace tenon::cli
