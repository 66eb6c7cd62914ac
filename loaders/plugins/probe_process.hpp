#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/runtime/backend.hpp"
#include "loaders/plugins/manifest.hpp"
#include "loaders/plugins/probe_verdict.hpp"

namespace tenon {

/// The probe program takes PROTOCOL MILLISECONDS MANIFEST DEVICES [KEY VALUE]... and writes its
/// verdict as one line. That is a refusal, with tabs between its fields, or else a pass and then a
/// record for each refused device. It watches the plugin from a second process and reports crashes
/// itself, since an application that ignores SIGCHLD never sees an exit status.
namespace probe_protocol {
inline constexpr std::string_view version = "--protocol=3";
inline constexpr char heartbeat = '.';  ///< Comes before the line, as each stage begins.

/// A line has no end here.
std::string write(const ProbeRefusal& refusal);
std::string write(const ProbeVerdict& verdict);
std::optional<ProbeRefusal> read_refusal(std::string_view line);
std::optional<ProbeVerdict> read_verdict(std::string_view line);
}  // namespace probe_protocol

/// Has `program` load a plugin and test `devices`, or all if there are none, with `timeout` for
/// each stage. Fails if the program itself does not work.
ProbeVerdict run_probe_process(const std::filesystem::path& program, const Manifest& manifest,
                               const BackendOptions& options, std::chrono::milliseconds timeout,
                               const DeviceSet& devices = {});

}  // namespace tenon
