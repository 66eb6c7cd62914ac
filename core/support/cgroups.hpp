#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace tenon {

/// The folders of the cgroups (v1 or v2) whose `controller` limits this process: its own, and their
/// ancestors. They need not exist. `root` is where /proc and /sys are found.
std::vector<std::filesystem::path> cgroup_folders(std::string_view controller,
                                                  const std::filesystem::path& root);

}  // namespace tenon
