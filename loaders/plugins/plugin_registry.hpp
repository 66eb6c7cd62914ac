#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/runtime/placement.hpp"
#include "loaders/config/settings.hpp"
#include "loaders/plugins/manifest.hpp"
#include "loaders/plugins/tuning.hpp"

namespace tenon {

/// A manifest that was found, and what became of it.
struct PluginStatus {
  Manifest manifest;                ///< If it cannot be read: its path, and the stem as its name.
  std::vector<DeviceInfo> devices;  ///< Of a usable plugin.
  std::string refusal;              ///< Empty for a usable plugin.
  std::map<uint32_t, std::string> refused_devices;  ///< Of a usable plugin, with the reasons.

  bool usable() const { return refusal.empty(); }
};

/// Where a model may run, and the plugins that were tried for it and refused.
struct BackendChoice {
  PlacementPolicy policy;
  std::vector<PluginStatus> refused;
  std::vector<Tuning> tunings;
};

/// The plugins of this machine. It finds their manifests when it is made, and loads each at most
/// once, when it is first needed. One that was refused is tried again by each later call. Any
/// thread may call it. Its backends and policies may outlive it.
class PluginRegistry {
 public:
  enum class Probe { run, skip };

  /// `host_folder` holds the host library, and below it tenon/plugins and tenon/tenon-probe.
  PluginRegistry(Settings settings, const std::filesystem::path& host_folder,
                 std::shared_ptr<ThreadPool> threads, Log log = {});
  PluginRegistry(const PluginRegistry&) = delete;
  PluginRegistry& operator=(const PluginRegistry&) = delete;
  ~PluginRegistry();

  const Settings& settings() const;

  /// In the order of the search, whether or not they exist.
  const std::vector<std::filesystem::path>& folders() const;

  /// Every manifest found, in the order of the search. Tries each plugin that is not denied.
  std::vector<PluginStatus> list();

  /// The settings' choice of backends, loaded. Fails, with the reasons, if one that was asked for
  /// cannot serve, or if none was and there is no fast one.
  PlacementPolicy policy();

  /// The same for another choice, such as one model's own.
  BackendChoice choose(BackendSettings backends);

  /// One plugin, by its name, by its group's, or by the path of its manifest, library or folder.
  /// The deny list does not apply. Without the probe, a bad plugin can take the process down.
  std::shared_ptr<Backend> open(std::string_view name_or_path, Probe probe = Probe::run);

 private:
  struct State;
  std::shared_ptr<State> state_;  ///< A policy's fallbacks share it.
};

}  // namespace tenon
