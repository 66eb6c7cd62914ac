// The table of settings, which each section of them adds to.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "loaders/config/config_value.hpp"
#include "loaders/config/settings.hpp"

namespace tenon {

/// As users write them, each in the order of its enum.
inline constexpr std::array<std::string_view, 4> log_level_names{"debug", "info", "warning",
                                                                 "error"};
inline constexpr std::array<std::string_view, 2> probe_mode_names{"spawn", "in-process"};

/// A value on its way into the settings.
struct Assignment {
  Settings& settings;
  const ConfigValue& value;
  const ConfigFile* file;  ///< Null for a flag or a variable.

  uint32_t count(uint32_t low, uint32_t high) const {
    return static_cast<uint32_t>(value.integer(low, high));
  }

  /// An absolute path. "~/" is the home folder, and a relative one starts from the file's folder.
  std::filesystem::path path(const std::string& text) const;

  /// As `path`, but what is not there and has the shape of owner/repo is left for the hub.
  std::string model(const std::string& text) const;

  /// `names` are in the order of the enum.
  template <class Enum>
  Enum one_of(std::span<const std::string_view> names) const {
    return static_cast<Enum>(value.choice(names));
  }
};

/// A new key also needs a line in setting_values.cpp, which reads it back.
struct SettingKey {
  std::string_view name;
  const char* variable;  ///< Null if there is none.
  void (*assign)(const Assignment&);
};

/// Those that make up ModelOptions.
std::span<const SettingKey> model_keys();

std::span<const SettingKey> server_keys();

std::span<const SettingKey> all_keys();

}  // namespace tenon
