#include "loaders/plugins/plugin_loader.hpp"

#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "core/conformance/known_answers.hpp"
#include "core/conformance/wrong_answer.hpp"
#include "loaders/plugins/library.hpp"
#include "loaders/plugins/loaded_libraries.hpp"
#include "loaders/plugins/probe_cache.hpp"
#include "loaders/plugins/probe_process.hpp"

namespace tenon {
namespace {

/// The devices, with each one's free memory, as a power of two, added to its description. A pass
/// that skipped tests for lack of memory is cached under these, so it expires once more is free.
/// Nothing if a device does not report its free memory.
std::optional<std::vector<DeviceInfo>> with_free_memory(const std::shared_ptr<Backend>& backend) {
  std::vector<DeviceInfo> devices = backend->devices();
  try {
    for (uint32_t index = 0; index < devices.size(); ++index) {
      const std::optional<uint64_t> free = Device({backend, index}).free_memory();
      if (!free) return std::nullopt;
      devices[index].description += fmt::format(", under 2^{} bytes free", std::bit_width(*free));
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return devices;
}

}  // namespace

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
  const std::string stamp = stamp_of(manifest);
  const ProbeCache cache(manifest, machine_, options, mode_, timeout_);
  const std::set<std::string> loaded_before = loaded_libraries();
  if (cache.has_pass()) {
    // Only a running plugin can tell whether its drivers are still those that passed.
    std::shared_ptr<Backend> backend = start(manifest, options);
    if (cache.covers(backend->devices()) ||
        cache.covers(with_free_memory(backend).value_or(backend->devices()))) {
      log_.debug("{} passed its probe earlier", manifest.name);
      return backend;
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
  const auto brought_in = [&] {
    std::set<std::string> libraries = loaded_libraries();
    std::erase_if(libraries, [&](const std::string& path) { return loaded_before.contains(path); });
    return libraries;
  };

  log_.info("probing {}", manifest.name);
  ProbeVerdict verdict;
  if (mode_ == ProbeMode::spawn) {
    verdict = run_probe_process(probe_program_, manifest, options, timeout_);
  }
  if (verdict.refusal) refuse(*verdict.refusal);
  expect_same_files();
  std::shared_ptr<Backend> backend = start(manifest, options);
  try {
    if (mode_ == ProbeMode::in_process) verdict.ran_all = probe_devices(backend);
  } catch (const WrongAnswer& wrong) {
    refuse({ProbeRefusal::Kind::fault, wrong.what(), brought_in()});
  }
  const auto devices = verdict.ran_all ? backend->devices() : with_free_memory(backend);
  if (!devices || !cache.record(*devices, brought_in())) {
    log_.info("the pass of {} cannot be cached, so it will be probed at each start", manifest.name);
  }
  return backend;
}

}  // namespace tenon
