#include "loaders/plugins/plugin_loader.hpp"

#include <utility>

#include "core/conformance/known_answers.hpp"
#include "core/support/error.hpp"
#include "loaders/plugins/library.hpp"
#include "loaders/plugins/loaded_libraries.hpp"
#include "loaders/plugins/probe_cache.hpp"
#include "loaders/plugins/probe_process.hpp"

namespace tenon {

PluginLoader::PluginLoader(const PluginSettings& settings, std::filesystem::path probe_program,
                           std::shared_ptr<ThreadPool> threads, Log log)
    : mode_(settings.probe),
      timeout_(settings.probe_timeout),
      probe_program_(std::move(probe_program)),
      threads_(std::move(threads)),
      log_(std::move(log)) {}

std::shared_ptr<Backend> PluginLoader::load(const Manifest& manifest, const BackendOptions& options,
                                            bool probe) const {
  if (const std::string refusal = machine_.refusal(manifest); !refusal.empty()) {
    throw Error(ErrorKind::unsupported, refusal);
  }
  check_library(manifest);
  std::shared_ptr<Backend> backend =
      probe ? start_probed(manifest, options) : start(manifest, options);
  log_.info("loaded {} {} from {}", manifest.name, manifest.version, manifest.library.string());
  return backend;
}

std::shared_ptr<Backend> PluginLoader::start(const Manifest& manifest,
                                             const BackendOptions& options) const {
  return std::make_shared<Backend>(load_library(manifest), threads_, log_, options);
}

std::shared_ptr<Backend> PluginLoader::start_probed(const Manifest& manifest,
                                                    const BackendOptions& options) const {
  const ProbeCache cache(manifest, machine_, options, mode_);
  const std::set<std::string> loaded_before = loaded_libraries();
  if (cache.has_pass()) {
    // Only a running plugin can tell whether its drivers are still those that passed.
    std::shared_ptr<Backend> backend = start(manifest, options);
    if (cache.covers(backend->devices())) {
      log_.debug("{} passed its probe earlier", manifest.name);
      return backend;
    }
  }

  log_.info("probing {}", manifest.name);
  if (mode_ == ProbeMode::spawn) run_probe_process(probe_program_, manifest, options, timeout_);
  std::shared_ptr<Backend> backend = start(manifest, options);
  if (mode_ == ProbeMode::in_process) {
    for (uint32_t index = 0; index < backend->devices().size(); ++index) {
      run_known_answer_tests({backend, index});
    }
  }
  std::set<std::string> brought_in = loaded_libraries();
  std::erase_if(brought_in, [&](const std::string& path) { return loaded_before.contains(path); });
  if (!cache.record(backend->devices(), std::move(brought_in))) {
    log_.info("the pass of {} cannot be cached, so it will be probed at each start", manifest.name);
  }
  return backend;
}

}  // namespace tenon
