#pragma once

#include <nlohmann/json.hpp>

#include "host/api/boundary.hpp"

namespace tenon::library {

using Json = nlohmann::ordered_json;

/// A path need not be UTF-8, so invalid bytes are replaced.
inline tenon_string export_json(const Json& report) {
  return export_string(report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace tenon::library
