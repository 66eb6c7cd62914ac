#pragma once

#include <filesystem>
#include <string_view>

#include "loaders/plugins/plugin_registry.hpp"

namespace tenon {

enum class InstallScope { user, system };

/// Checks and probes the plugin at `source` (its manifest, library or folder), and copies it into
/// the user's or the system's plugin folder. At every moment, that folder holds the whole of the
/// old plugin or of the new one. Returns the copy's manifest, which registries made later find.
Manifest install_plugin(PluginRegistry& registry, const std::filesystem::path& source,
                        InstallScope scope = InstallScope::user);

/// Undoes install_plugin(), and refuses a plugin that came another way. Returns the path that the
/// manifest had.
std::filesystem::path remove_plugin(const PluginRegistry& registry, std::string_view name,
                                    InstallScope scope = InstallScope::user);

}  // namespace tenon
