#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "core/support/error.hpp"

namespace tenon {

/// Why a plugin, or one of its devices, did not pass the probe.
struct ProbeRefusal {
  /// Whether it would happen again, which decides how long it is cached. The longest comes first.
  enum class Kind {
    fault,     ///< A wrong answer, a crash, or a device that the plugin does not support.
    timeout,   ///< A hang, or else only a busy machine.
    transient  ///< Any other, such as a lack of memory or of a device.
  };

  Kind kind = Kind::transient;
  std::string reason;
  std::set<std::string> libraries;  ///< Those that the plugin had brought into the process.
};

/// The kind of refusal that an error from the known-answer tests leads to.
ProbeRefusal::Kind refusal_kind(const Error& error);

struct ProbeVerdict {
  std::optional<ProbeRefusal> refusal;  ///< Of the whole plugin.
  bool ran_all = true;                  ///< False if a device had no memory for some large tests.
  std::map<uint32_t, ProbeRefusal> refused_devices;

  /// If all of the plugin's devices are refused, so is the plugin, for as long as each of them is.
  void refuse_if_no_device_is_left(size_t device_count);
};

/// Indices of a plugin's devices.
using DeviceSet = std::set<uint32_t>;

/// As "0,2". Reading gives nothing for a text of another form.
std::string write_device_set(const DeviceSet& devices);
std::optional<DeviceSet> read_device_set(std::string_view text);

}  // namespace tenon
