#pragma once

#include <string>
#include <string_view>

namespace tenon::server {

/// A message of libtenon's as a client may see it. Each path becomes `<path>`, and keeps the name
/// of a file that describes a model: `<path>/config.json`.
std::string hide_paths(std::string_view message);

}  // namespace tenon::server
