#pragma once

#include <memory>

#include "host/cli/commands.hpp"
#include "loaders/plugins/plugin_registry.hpp"

// For the commands that use the host's own libraries: on plugins, and on the files of models.

namespace tenon::cli {

Settings read_settings(const SettingFlags& flags, Console& console);

/// Without naming a file that it finds in the current folder. The server does so in its own log.
Settings read_settings_quietly(const SettingFlags& flags, const Console& console);

/// A log for the host's own libraries, which shows `log_level` and above.
Log library_log(const Settings& settings, Console& console);

/// Finds the plugins that libtenon would. It starts threads.
std::unique_ptr<PluginRegistry> open_registry(const Settings& settings, Console& console);

}  // namespace tenon::cli
