#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "loaders/plugins/plugin_loader.hpp"

namespace tenon {

/// The result of loading a plugin: a backend, or the reason for its refusal.
struct Attempt {
  enum class Cause {
    fault,
    other_cpu,    ///< Expected of all but one or two of a group's builds.
    no_hardware,  ///< Expected of most GPU plugins.
    choice,       ///< Denied or shadowed.
  };

  LoadedPlugin plugin;
  std::string refusal;
  Cause cause = Cause::fault;
  bool should_retry_devices = false;
};

/// The manifests in the search folders, and the attempts made on them. Not thread-safe.
class Catalog {
 public:
  struct Entry {
    Manifest manifest;
    std::string damage;  ///< Why the manifest cannot be read. Then it has only a path and names.
    std::map<std::pair<BackendOptions, bool>, Attempt> attempts;  ///< By options and probing.
    std::string stamp;  ///< stamp_of() its files when they were read, to detect an upgrade.

    bool is_called(std::string_view name) const {
      return manifest.name == name || manifest.group == name;
    }
  };

  Catalog(const PluginSettings& settings, const std::filesystem::path& host_folder,
          const PluginLoader& loader, const Log& log);

  const std::vector<std::filesystem::path>& folders() const { return folders_; }

  /// In the order of the search.
  std::vector<Entry>& entries() { return entries_; }

  /// Reads again the manifest of each plugin whose files have changed, and forgets those that are
  /// gone. One that has been loaded stays as it is, since its code cannot be unloaded.
  /// Refused plugins and devices will be tried again, since a lack of memory or of a device may
  /// have ended. The probe cache keeps the refusals that would recur.
  void refresh();

  /// Loads the plugin, unless it is denied, or shadowed by an earlier one of its name that loads.
  /// A refused plugin shadows nothing, so a stale copy cannot disable a good one.
  Attempt attempt(Entry& entry, const BackendSettings& backends, bool probe);

  /// Files that are named like a plugin's library, but that no manifest names.
  std::vector<std::filesystem::path> stray_libraries() const;

 private:
  void add_folder(const std::filesystem::path& folder, const Log& log);
  Attempt attempt_alone(Entry& entry, const BackendSettings& backends, bool probe);

  const PluginLoader& loader_;
  std::vector<std::filesystem::path> folders_;
  std::vector<Entry> entries_;
};

/// The options of a plugin's group, and over them its own.
BackendOptions options_for(const Manifest& manifest, const BackendSettings& backends);

/// Where `tenon plugin install` puts plugins. There is none for a user without a home.
std::optional<std::filesystem::path> user_plugin_folder();

}  // namespace tenon
