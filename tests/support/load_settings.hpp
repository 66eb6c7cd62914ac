#pragma once

#include <filesystem>
#include <optional>

#include "loaders/config/settings.hpp"

namespace tenon {

/// The defaults, then the config files, then the variables, as the command line has them.
inline Settings load_settings(const std::optional<std::filesystem::path>& given = {}) {
  Settings settings;
  for (const ConfigFile& file : find_config_files(given)) apply_config_file(settings, file);
  apply_environment(settings);
  return settings;
}

}  // namespace tenon
