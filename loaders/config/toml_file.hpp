#pragma once

#include <filesystem>

#include "loaders/config/config_value.hpp"

namespace tenon {

/// The root table of a small TOML file. Bad syntax fails as `invalid_argument`, with the line.
ConfigValue read_toml_file(const std::filesystem::path& path);

}  // namespace tenon
