#pragma once

#include <filesystem>

#include "loaders/config/config_value.hpp"

namespace tenon {

/// The root table of a small TOML file. Bad syntax fails as `invalid_argument`, with the line.
ConfigValue read_toml_file(const std::filesystem::path& path);

/// Reads the text of a flag or a setting as one TOML value. All its parts keep that origin.
ConfigValue parse_toml_value(const ConfigValue& untyped);

}  // namespace tenon
