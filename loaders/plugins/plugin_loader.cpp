#include "loaders/plugins/plugin_loader.hpp"

#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "core/conformance/known_answers.hpp"
#include "loaders/plugins/library.hpp"
#include "loaders/plugins/loaded_libraries.hpp"
#include "loaders/plugins/probe_cache.hpp"
#include "loaders/plugins/probe_process.hpp"

namespace tenon {
namespace {

/// The devices, with each one's free memory, as a power of two, added to its description. A pass
/// that skipped tests for lack of memory is cached under these, so it expires once more is free.
/// Nothing if a device that passed does not report its free memory.
std::optional<std::vector<DeviceInfo>> with_free_memory(const std::shared_ptr<Backend>& backend,
                                                        const DeviceSet& failed) {
  std::vector<DeviceInfo> devices = backend->devices();
  try {
    for (uint32_t index = 0; index < devices.size(); ++index) {
      if (failed.contains(index)) continue;
      const std::optional<uint64_t> free = Device({backend, index}).free_memory();
      if (!free) return std::nullopt;
      devices[index].description += fmt::format(", under 2^{} bytes free", std::bit_width(*free));
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return devices;
}

std::set<std::string> libraries_since(const std::set<std::string>& loaded_before) {
  std::set<std::string> libraries = loaded_libraries();
  std::erase_if(libraries, [&](const std::string& path) { return loaded_before.contains(path); });
  return libraries;
}

/// Tests `devices`, or all if there are none. A refusal depends on the libraries that have come
/// since `loaded_before`.
ProbeVerdict probe_in_process(const std::shared_ptr<Backend>& backend,
                              const std::set<std::string>& loaded_before,
                              const DeviceSet& devices = {}) {
  ProbeVerdict verdict;
  DeviceTester tester(backend);
  for (uint32_t index = 0; index < backend->devices().size(); ++index) {
    if (!devices.empty() && !devices.contains(index)) continue;
    try {
      verdict.ran_all &= tester.test(index);
    } catch (const Error& error) {
      verdict.refused_devices[index] = {refusal_kind(error), error.what(),
                                        libraries_since(loaded_before)};
    }
  }
  return verdict;
}

}  // namespace

PluginLoader::PluginLoader(const PluginSettings& settings, std::filesystem::path probe_program,
                           std::shared_ptr<ThreadPool> threads, Log log)
    : mode_(settings.probe),
      timeout_(settings.probe_timeout),
      probe_program_(std::move(probe_program)),
      threads_(std::move(threads)),
      log_(std::move(log)) {}

LoadedPlugin PluginLoader::load(const Manifest& manifest, const BackendOptions& options,
                                bool probe) const {
  if (const std::string refusal = machine_.refusal(manifest); !refusal.empty()) {
    throw Error(ErrorKind::unsupported, refusal);
  }
  check_library(manifest);
  LoadedPlugin plugin =
      probe ? start_probed(manifest, options) : LoadedPlugin{start(manifest, options)};
  log_.info("loaded {} {} from {}", manifest.name, manifest.version, manifest.library.string());
  return plugin;
}

std::shared_ptr<Backend> PluginLoader::start(const Manifest& manifest,
                                             const BackendOptions& options) const {
  return std::make_shared<Backend>(load_library(manifest), threads_, log_, options);
}

LoadedPlugin PluginLoader::start_probed(const Manifest& manifest,
                                        const BackendOptions& options) const {
  const std::string stamp = stamp_of(manifest);
  const ProbeCache cache(manifest, machine_, options, mode_, timeout_);
  const std::set<std::string> loaded_before = loaded_libraries();
  if (cache.has_pass()) {
    // Only a running plugin can tell whether its drivers are still those that passed.
    LoadedPlugin plugin{start(manifest, options)};
    const std::vector<DeviceInfo>& devices = plugin.backend->devices();
    if (cache.covers(devices) ||
        cache.covers(with_free_memory(plugin.backend, cache.failed_devices()).value_or(devices))) {
      log_.debug("{} passed its probe earlier", manifest.name);
      for (const uint32_t index : cache.failed_devices()) plugin.refused_devices[index] = "";
      retry_devices(manifest, cache, plugin);
      return plugin;
    }
  }

  if (!cache.refusal().empty()) {
    log_.info("{} failed its probe earlier; delete {} to probe it again", manifest.name,
              cache.file()->string());
    throw Error(ErrorKind::backend, cache.refusal());
  }

  // The probe program reads the files again, so after an upgrade its verdict is another library's.
  const auto expect_same_files = [&] {
    if (stamp_of(manifest) != stamp) throw Error(ErrorKind::backend, std::string(restart_advice));
  };
  const auto refuse = [&](const ProbeRefusal& refusal) {
    expect_same_files();
    cache.record(refusal);
    throw Error(ErrorKind::backend, refusal.reason);
  };

  log_.info("probing {}", manifest.name);
  ProbeVerdict verdict;
  if (mode_ == ProbeMode::spawn) {
    verdict = run_probe_process(probe_program_, manifest, options, timeout_);
  }
  if (verdict.refusal) refuse(*verdict.refusal);
  expect_same_files();
  LoadedPlugin plugin{start(manifest, options)};
  const std::vector<DeviceInfo>& devices = plugin.backend->devices();
  if (mode_ == ProbeMode::in_process) verdict = probe_in_process(plugin.backend, loaded_before);
  // The probe program may have seen a device that has gone since.
  std::erase_if(verdict.refused_devices,
                [&](const auto& refused) { return refused.first >= devices.size(); });
  verdict.refuse_if_no_device_is_left(devices.size());
  if (verdict.refusal) refuse(*verdict.refusal);

  DeviceSet failed;
  for (const auto& [index, refusal] : verdict.refused_devices) {
    failed.insert(index);
    plugin.refused_devices[index] = refusal.reason;
    cache.record(devices, index, refusal);
  }
  const auto passed = verdict.ran_all ? devices : with_free_memory(plugin.backend, failed);
  if (!passed || !cache.record(*passed, failed, libraries_since(loaded_before))) {
    log_.info("the pass of {} cannot be cached, so it will be probed at each start", manifest.name);
  }
  return plugin;
}

void PluginLoader::retry_devices(const Manifest& manifest, LoadedPlugin& plugin) const {
  try {
    retry_devices(manifest, {manifest, machine_, plugin.backend->options(), mode_, timeout_},
                  plugin);
  } catch (const Error& error) {
    log_.info("the refused devices of {} are not probed again: {}", manifest.name, error.what());
  }
}

void PluginLoader::retry_devices(const Manifest& manifest, const ProbeCache& cache,
                                 LoadedPlugin& plugin) const {
  const std::vector<DeviceInfo>& devices = plugin.backend->devices();
  DeviceSet due;
  for (auto& [index, reason] : plugin.refused_devices) {
    if (std::string cached = cache.refusal(devices, index); !cached.empty()) {
      reason = std::move(cached);
    } else {
      due.insert(index);
    }
  }
  if (due.empty()) return;

  log_.info("probing device {} of {} again", write_device_set(due), manifest.name);
  const std::string stamp = stamp_of(manifest);
  ProbeVerdict verdict;
  try {
    verdict =
        mode_ == ProbeMode::spawn
            ? run_probe_process(probe_program_, manifest, plugin.backend->options(), timeout_, due)
            : probe_in_process(plugin.backend, loaded_libraries(), due);
  } catch (const Error& error) {
    verdict.refusal = {.reason = error.what()};  // The devices that passed earlier still serve.
  }
  if (stamp_of(manifest) != stamp) throw Error(ErrorKind::backend, std::string(restart_advice));

  DeviceSet passed;
  for (const uint32_t index : due) {
    if (verdict.refusal) verdict.refused_devices[index] = *verdict.refusal;
    const auto refused = verdict.refused_devices.find(index);
    if (refused == verdict.refused_devices.end()) {
      plugin.refused_devices.erase(index);
      passed.insert(index);
    } else {
      plugin.refused_devices[index] = refused->second.reason;
      cache.record(devices, index, refused->second);
    }
  }
  if (verdict.ran_all) cache.add_to_pass(devices, passed);
}

}  // namespace tenon
