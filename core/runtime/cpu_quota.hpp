#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace tenon {

/// The whole CPUs that this process's cgroup (v1 or v2) and its ancestors allow, at least 1; or
/// nothing if there is no limit. `root` is where /proc and /sys are found.
std::optional<uint32_t> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace tenon
