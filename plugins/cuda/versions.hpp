// Which NVIDIA driver runs which build. A version of CUDA is 1000 * major + 10 * minor.
#pragma once

#include <string>

namespace tenon::gpu {

inline std::string cuda_name(int version) {
  return "CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

/// By minor version compatibility, a cubin runs on any driver of its major version. PTX needs one
/// that is as new as its compiler.
constexpr int cuda_needed(int built_with, bool has_cubin) {
  return has_cubin ? built_with / 1000 * 1000 : built_with;
}

/// The first driver for that version, from NVIDIA's release notes.
inline std::string driver_for(int version) {
  const auto numbered = [&](const char* branch) {
    return std::string("NVIDIA driver ") + branch + " (" + cuda_name(version) + ") or later";
  };
  switch (version) {
    case 12000: return numbered("525");
    case 12080: return numbered("570");
    case 12090: return numbered("575");
    case 13000: return numbered("580");
    case 13010: return numbered("590");
    default: return "an NVIDIA driver for " + cuda_name(version) + " or later";
  }
}

/// Why a driver for the CUDA version `installed` cannot run the build, or "" if it can.
inline std::string driver_refusal(int installed, int built_with, bool has_cubin) {
  const int needed = cuda_needed(built_with, has_cubin);
  if (installed >= needed) return "";
  return "the driver is for " + cuda_name(installed) + ", but " +
         (has_cubin ? "the plugin" : "the PTX for this GPU") + " is built with " +
         cuda_name(built_with) + " and needs " + driver_for(needed);
}

}  // namespace tenon::gpu
