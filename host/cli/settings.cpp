#include "host/cli/settings.hpp"

#include <dlfcn.h>

#include "core/support/error.hpp"
#include "host/cli/library.hpp"

namespace tenon::cli {
namespace {

std::filesystem::path library_folder() {
  Dl_info info{};
  if (dladdr(tenon_version(), &info) == 0) fail(ErrorKind::internal, "cannot find libtenon's file");
  return std::filesystem::weakly_canonical(info.dli_fname).parent_path();
}

}  // namespace

Settings read_settings_quietly(const SettingFlags& flags, const Console& console) {
  Settings settings =
      flags.config_file.empty() ? load_settings() : load_settings(flags.config_file);
  for (const api::Setting& setting : all_settings(flags, console)) {
    apply_setting(settings, setting.key, setting.value, setting.origin);
  }
  return settings;
}

Settings read_settings(const SettingFlags& flags, Console& console) {
  Settings settings = read_settings_quietly(flags, console);
  name_found_file(settings, Log([&](LogLevel level, std::string_view text) {
                    console.write_once(level, text);
                  }));
  return settings;
}

Log library_log(const Settings& settings, Console& console) {
  const LogLevel lowest = settings.log_level.value_or(LogLevel::warning);
  return Log([&console, lowest](LogLevel level, std::string_view message) {
    if (level >= lowest) console.write(level, message);
  });
}

std::unique_ptr<PluginRegistry> open_registry(const Settings& settings, Console& console) {
  return std::make_unique<PluginRegistry>(settings, library_folder(),
                                          std::make_shared<ThreadPool>(settings.threads),
                                          library_log(settings, console));
}

}  // namespace tenon::cli
