#pragma once

#include <chrono>
#include <filesystem>
#include <memory>

#include "core/runtime/backend.hpp"
#include "loaders/config/settings.hpp"
#include "loaders/plugins/machine.hpp"
#include "loaders/plugins/manifest.hpp"

namespace tenon {

/// Takes one plugin from its manifest to a running backend: checks it, probes it and loads it.
class PluginLoader {
 public:
  PluginLoader(const PluginSettings& settings, std::filesystem::path probe_program,
               std::shared_ptr<ThreadPool> threads, Log log);

  const Machine& machine() const { return machine_; }

  /// Fails with the reason why the plugin is refused.
  std::shared_ptr<Backend> load(const Manifest& manifest, const BackendOptions& options,
                                bool probe) const;

 private:
  std::shared_ptr<Backend> start(const Manifest& manifest, const BackendOptions& options) const;
  std::shared_ptr<Backend> start_probed(const Manifest& manifest,
                                        const BackendOptions& options) const;

  ProbeMode mode_;
  std::chrono::milliseconds timeout_;
  std::filesystem::path probe_program_;
  std::shared_ptr<ThreadPool> threads_;
  Log log_;
  Machine machine_ = this_machine();
};

}  // namespace tenon
