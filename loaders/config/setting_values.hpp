#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loaders/config/settings.hpp"

namespace tenon {

/// A key's value as text, or one item of its list.
struct SettingValue {
  std::string name;  ///< Of an adapter or a served model.
  std::string text;
};

/// Reads a key back, spelled as for apply_setting(). Empty if it is unset and has no fixed default.
/// Fails for an unknown key, and for one that is a table.
std::vector<SettingValue> setting_values(const Settings& settings, std::string_view key);

}  // namespace tenon
