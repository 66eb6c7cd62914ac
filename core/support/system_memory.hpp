#pragma once

#include <cstdint>
#include <filesystem>

namespace tenon {

/// In bytes. Both are UINT64_MAX where the system does not say.
struct SystemMemory {
  uint64_t total = UINT64_MAX;
  uint64_t available = UINT64_MAX;  ///< With what cached files would give up, and without swap.
};

constexpr uint64_t less_or_zero(uint64_t bytes, uint64_t taken) {
  return bytes > taken ? bytes - taken : 0;
}

/// The machine's memory, or less if a cgroup or an rlimit limits this process. `root` is where
/// /proc and /sys are found.
SystemMemory system_memory(const std::filesystem::path& root = "/");

}  // namespace tenon
