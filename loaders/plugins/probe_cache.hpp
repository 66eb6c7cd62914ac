#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/runtime/backend.hpp"
#include "loaders/config/settings.hpp"
#include "loaders/plugins/machine.hpp"
#include "loaders/plugins/manifest.hpp"
#include "loaders/plugins/probe_process.hpp"

namespace tenon {

/// The cached probe verdict of one library, keyed by its hash, its options, the CPU and the host's
/// version. Each key has its own file, so processes need no lock. A damaged file is a cache miss.
///
/// A pass lists the devices that failed. The refusal of each is a file of its own beside it, since
/// it may expire sooner than the pass.
class ProbeCache {
 public:
  /// Reads the whole library, to hash it.
  ProbeCache(const Manifest& manifest, const Machine& machine, const BackendOptions& options,
             ProbeMode mode, std::chrono::milliseconds timeout);

  /// False too if a library that the plugin brought in has changed since.
  bool has_pass() const { return !pass_.devices_digest.empty(); }

  /// Whether the pass was recorded with these devices and drivers.
  bool covers(const std::vector<DeviceInfo>& devices) const;

  /// The devices that the pass leaves out.
  const DeviceSet& failed_devices() const { return pass_.failed; }

  /// `libraries` are those that starting the plugin loaded. False if there is no cache folder that
  /// can be written.
  bool record(const std::vector<DeviceInfo>& devices, const DeviceSet& failed,
              std::set<std::string> libraries) const;

  /// Extends the pass to some of its failed devices, if it covers `devices`.
  void add_to_pass(const std::vector<DeviceInfo>& devices, const DeviceSet& passed) const;

  /// The reason of an earlier refusal, if that still holds; else "".
  const std::string& refusal() const { return refusal_; }

  /// Caches a fault, or a timeout for ten minutes, but never a transient refusal.
  void record(ProbeRefusal refusal) const;

  /// The same two for one of `devices`.
  std::string refusal(const std::vector<DeviceInfo>& devices, uint32_t index) const;
  void record(const std::vector<DeviceInfo>& devices, uint32_t index, ProbeRefusal refusal) const;

  /// Nothing if the user has no cache folder.
  const std::optional<std::filesystem::path>& file() const { return file_; }

 private:
  struct Pass {
    std::string devices_digest;
    DeviceSet failed;
    std::set<std::string> libraries;
  };

  void read_pass(const std::string& body);
  std::string pass_text(const Pass& pass) const;
  std::string read_refusal(const std::filesystem::path& file, const std::string& body) const;
  std::string refusal_text(const ProbeRefusal& refusal) const;
  void drop_own_library(std::set<std::string>& libraries) const;
  bool write(const std::filesystem::path& file, const std::string& body) const;
  std::string describe(const std::set<std::string>& dependencies) const;

  std::filesystem::path library_;
  std::optional<std::filesystem::path> file_;
  std::string heading_;
  std::string environment_digest_;
  Pass pass_;
  std::string refusal_;
};

}  // namespace tenon
