#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "core/runtime/backend.hpp"
#include "loaders/config/settings.hpp"
#include "loaders/plugins/machine.hpp"
#include "loaders/plugins/manifest.hpp"

namespace tenon {

class ProbeCache;

struct LoadedPlugin {
  std::shared_ptr<Backend> backend;

  /// The devices that failed the probe, which are never all, with the reasons. They keep their
  /// indices in the backend, and must not be opened.
  std::map<uint32_t, std::string> refused_devices;
};

/// Takes one plugin from its manifest to a running backend: checks it, probes it and loads it.
class PluginLoader {
 public:
  PluginLoader(const PluginSettings& settings, std::filesystem::path probe_program,
               std::shared_ptr<ThreadPool> threads, Log log);

  const Machine& machine() const { return machine_; }

  /// Fails with the reason why the plugin is refused.
  LoadedPlugin load(const Manifest& manifest, const BackendOptions& options, bool probe) const;

  /// Probes a running plugin's refused devices again, except those whose refusal is still cached.
  void retry_devices(const Manifest& manifest, LoadedPlugin& plugin) const;

 private:
  std::shared_ptr<Backend> start(const Manifest& manifest, const BackendOptions& options) const;
  LoadedPlugin start_probed(const Manifest& manifest, const BackendOptions& options) const;
  void retry_devices(const Manifest& manifest, const ProbeCache& cache, LoadedPlugin& plugin) const;

  ProbeMode mode_;
  std::chrono::milliseconds timeout_;
  std::filesystem::path probe_program_;
  std::shared_ptr<ThreadPool> threads_;
  Log log_;
  Machine machine_ = this_machine();
};

}  // namespace tenon
