#pragma once

#include <chrono>
#include <filesystem>
#include <string_view>

#include "core/runtime/backend.hpp"
#include "loaders/plugins/manifest.hpp"

namespace tenon {

/// The probe program takes PROTOCOL MILLISECONDS MANIFEST [KEY VALUE]... and writes one line:
/// `pass`, or `refusal` and the reason. It watches the plugin from a second process and reports
/// crashes itself, since an application that ignores SIGCHLD never sees an exit status.
namespace probe_protocol {
inline constexpr std::string_view version = "--protocol=1";
inline constexpr std::string_view pass = "pass";
inline constexpr std::string_view refusal = "refused: ";
}  // namespace probe_protocol

/// Has `program` load and test a plugin. Fails, with the reason, unless it passes in time.
void run_probe_process(const std::filesystem::path& program, const Manifest& manifest,
                       const BackendOptions& options, std::chrono::milliseconds timeout);

}  // namespace tenon
