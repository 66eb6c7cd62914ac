#include "loaders/plugins/plugin_registry.hpp"

#include <algorithm>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "core/support/error.hpp"
#include "loaders/files/file.hpp"
#include "loaders/plugins/selection.hpp"
#include "loaders/plugins/tuner.hpp"

namespace tenon {

struct PluginRegistry::State {
  State(Settings given, const std::filesystem::path& host_folder,
        std::shared_ptr<ThreadPool> threads, Log sink)
      : settings(std::move(given)),
        log(std::move(sink)),
        loader(settings.plugins, host_folder / "tenon" / "tenon-probe", threads, log),
        catalog(settings.plugins, host_folder, loader, log),
        tuner(catalog, loader.machine(), std::move(threads), log) {}

  /// Each warning is given once, however many models are loaded.
  void report(const Selection& selection) {
    for (const std::string& warning : selection.warnings()) {
      if (warned.insert(warning).second) log.warn("{}", warning);
    }
  }

  std::shared_ptr<Backend> start_fallback(const std::filesystem::path& manifest,
                                          const BackendSettings& backends) {
    Selection selection(catalog, backends);
    std::shared_ptr<Backend> backend = selection.start_fallback(manifest);
    report(selection);
    return backend;
  }

  /// A known name wins over a file of that name in the current folder.
  bool is_path(std::string_view text) {
    if (text.find_first_of("/.") != std::string_view::npos) return true;
    const auto is_called = [&](const Catalog::Entry& entry) { return entry.is_called(text); };
    return std::ranges::none_of(catalog.entries(), is_called) && is_present(text);
  }

  const Settings settings;
  const Log log;
  const PluginLoader loader;

  std::mutex mutex;
  Catalog catalog;
  Tuner tuner;
  std::set<std::string> warned;
};

PluginRegistry::PluginRegistry(Settings settings, const std::filesystem::path& host_folder,
                               std::shared_ptr<ThreadPool> threads, Log log)
    : state_(std::make_shared<State>(std::move(settings), std::filesystem::absolute(host_folder),
                                     std::move(threads), std::move(log))) {}

PluginRegistry::~PluginRegistry() = default;

const Settings& PluginRegistry::settings() const { return state_->settings; }

const std::vector<std::filesystem::path>& PluginRegistry::folders() const {
  return state_->catalog.folders();
}

std::vector<PluginStatus> PluginRegistry::list() {
  const std::scoped_lock lock(state_->mutex);
  state_->catalog.refresh();
  std::vector<PluginStatus> statuses;
  for (Catalog::Entry& entry : state_->catalog.entries()) {
    const Attempt attempt = state_->catalog.attempt(entry, settings().backends, true);
    statuses.push_back({.manifest = entry.manifest,
                        .refusal = attempt.refusal,
                        .refused_devices = attempt.plugin.refused_devices});
    if (attempt.plugin.backend) statuses.back().devices = attempt.plugin.backend->devices();
  }
  return statuses;
}

PlacementPolicy PluginRegistry::policy() { return choose(settings().backends).policy; }

BackendChoice PluginRegistry::choose(BackendSettings backends) {
  const std::scoped_lock lock(state_->mutex);
  Selection selection(state_->catalog, backends);
  std::vector<Tuning> tunings;
  if (settings().plugins.tune) tunings = state_->tuner.tune(backends);
  for (const Tuning& tuning : tunings) {
    selection.promote(tuning);
    for (const auto& option : tuning.options) backends.options[tuning.plugin].values.insert(option);
  }
  const auto defer = [&](const Manifest& manifest) -> Fallback {
    using Started = std::optional<std::shared_ptr<Backend>>;
    return [state = state_, backends, path = manifest.path, started = std::make_shared<Started>()] {
      const std::scoped_lock later(state->mutex);
      if (!*started) *started = state->start_fallback(path, backends);
      return **started;
    };
  };
  BackendChoice chosen{.policy = selection.policy(defer), .tunings = std::move(tunings)};
  for (const auto& [manifest, reason] : selection.refusals()) {
    chosen.refused.push_back({.manifest = *manifest, .refusal = reason});
  }
  state_->report(selection);
  return chosen;
}

std::shared_ptr<Backend> PluginRegistry::open(std::string_view name_or_path, Probe probe) {
  const std::scoped_lock lock(state_->mutex);
  const BackendSettings backends{.options = settings().backends.options};
  if (!state_->is_path(name_or_path)) {
    Selection selection(state_->catalog, backends, probe == Probe::run);
    const DeviceRef device = selection.resolve({.name = std::string(name_or_path)});
    state_->report(selection);
    return device.backend;
  }
  const Manifest manifest = find_manifest(name_or_path);
  try {
    const auto [backend, refused_devices] =
        state_->loader.load(manifest, options_for(manifest, backends), probe == Probe::run);
    for (const auto& [index, reason] : refused_devices) {
      state_->log.warn("the device {}:{} is refused: {}", manifest.name, index, reason);
    }
    return backend;
  } catch (const Error& error) {
    fail(ErrorKind::backend, "the plugin {} ({}) is refused: {}", manifest.name,
         manifest.path.string(), error.what());
  }
}

}  // namespace tenon
