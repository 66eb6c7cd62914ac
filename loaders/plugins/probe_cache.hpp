#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/runtime/backend.hpp"
#include "loaders/config/settings.hpp"
#include "loaders/plugins/machine.hpp"
#include "loaders/plugins/manifest.hpp"

namespace tenon {

/// The record that one library passed its probe, with these options, on this CPU and under this
/// host. Each has a file of its own, so processes need no lock. A damaged one counts as absent.
class ProbeCache {
 public:
  /// Reads the whole library, to hash it.
  ProbeCache(const Manifest& manifest, const Machine& machine, const BackendOptions& options,
             ProbeMode mode);

  /// False too if a library that the plugin brought in has changed since.
  bool has_pass() const { return !devices_digest_.empty(); }

  /// Whether the pass was earned on these devices and drivers.
  bool covers(const std::vector<DeviceInfo>& devices) const;

  /// `libraries` are those that starting the plugin loaded. False if there is no cache folder that
  /// can be written.
  bool record(const std::vector<DeviceInfo>& devices, std::set<std::string> libraries) const;

 private:
  std::string describe(const std::set<std::string>& dependencies) const;

  std::filesystem::path library_;
  std::optional<std::filesystem::path> file_;
  std::string heading_;
  std::string devices_digest_;
};

}  // namespace tenon
