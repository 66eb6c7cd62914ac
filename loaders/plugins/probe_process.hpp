#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "core/runtime/backend.hpp"
#include "loaders/plugins/manifest.hpp"

namespace tenon {

/// Why a plugin did not pass its probe.
struct ProbeRefusal {
  /// Whether it would happen again, which decides how long it is cached.
  enum class Kind {
    fault,     ///< A wrong answer or a crash.
    timeout,   ///< A hang, or else only a busy machine.
    transient  ///< Any other, such as a lack of memory or of a device.
  };

  Kind kind = Kind::transient;
  std::string reason;
  std::set<std::string> libraries;  ///< Those that the plugin had brought into the process.
};

struct ProbeVerdict {
  std::optional<ProbeRefusal> refusal;
  bool ran_all = true;  ///< False if a device had no memory for some large tests.
};

/// The probe program takes PROTOCOL MILLISECONDS MANIFEST [KEY VALUE]... and writes one line. That
/// is a pass, or the fields of a refusal with tabs between them. It watches the plugin from a
/// second process and reports crashes itself, since an application that ignores SIGCHLD never sees
/// an exit status.
namespace probe_protocol {
inline constexpr std::string_view version = "--protocol=2";
inline constexpr std::string_view pass = "pass";
inline constexpr std::string_view partial_pass = "pass, short of memory";
inline constexpr char heartbeat = '.';  ///< Comes before the line, as each stage begins.

/// Without the end of the line.
std::string write(const ProbeRefusal& refusal);
std::optional<ProbeRefusal> read(std::string_view line);
}  // namespace probe_protocol

/// Has `program` load and test a plugin, with `timeout` for each stage. Fails if the program itself
/// does not work.
ProbeVerdict run_probe_process(const std::filesystem::path& program, const Manifest& manifest,
                               const BackendOptions& options, std::chrono::milliseconds timeout);

}  // namespace tenon
