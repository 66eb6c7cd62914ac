#include "core/runtime/cpu_quota.hpp"

#include <algorithm>
#include <fstream>

#include "core/support/cgroups.hpp"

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
  for (const fs::path& group : cgroup_folders("cpu", root)) {
    if (const auto quota = quota_in(group))
      tightest = std::min(*quota, tightest.value_or(UINT32_MAX));
  }
  return tightest;
}

}  // namespace tenon
