#include "core/runtime/cpu_quota.hpp"

#include <algorithm>
#include <fstream>
#include <string>

namespace tenon {
namespace {

namespace fs = std::filesystem;

/// No limit is written "max" in v2 and -1 in v1.
std::optional<uint32_t> quota_in(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  // Rounded down: one throttled thread would hold up the whole team at the next barrier.
  return static_cast<uint32_t>(std::clamp<int64_t>(quota / period, 1, UINT32_MAX));
}

}  // namespace

std::optional<uint32_t> cpu_quota(const fs::path& root) {
  std::optional<uint32_t> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // A container may see its own group at the mount point, whatever path it is told.
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_in(mount / group)) {
        tightest = std::min(*quota, tightest.value_or(UINT32_MAX));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace tenon
