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
class ProbeCache {
 public:
  /// Reads the whole library, to hash it.
  ProbeCache(const Manifest& manifest, const Machine& machine, const BackendOptions& options,
             ProbeMode mode, std::chrono::milliseconds timeout);

  /// False too if a library that the plugin brought in has changed since.
  bool has_pass() const { return !devices_digest_.empty(); }

  /// Whether the pass was recorded with these devices and drivers.
  bool covers(const std::vector<DeviceInfo>& devices) const;

  /// `libraries` are those that starting the plugin loaded. False if there is no cache folder that
  /// can be written.
  bool record(const std::vector<DeviceInfo>& devices, std::set<std::string> libraries) const;

  /// The reason of an earlier refusal, if that still holds; else "".
  const std::string& refusal() const { return refusal_; }

  /// Caches a fault, or a timeout for ten minutes, but never a transient refusal.
  void record(ProbeRefusal refusal) const;

  /// Nothing if the user has no cache folder.
  const std::optional<std::filesystem::path>& file() const { return file_; }

 private:
  void read_pass(const std::string& body);
  void read_refusal(const std::string& body);
  std::string refusal_text(const ProbeRefusal& refusal) const;
  void drop_own_library(std::set<std::string>& libraries) const;
  bool write(const std::string& body) const;
  std::string describe(const std::set<std::string>& dependencies) const;

  std::filesystem::path library_;
  std::optional<std::filesystem::path> file_;
  std::string heading_;
  std::string environment_digest_;
  std::string devices_digest_;
  std::string refusal_;
};

}  // namespace tenon
