#include "core/support/system_memory.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

#include <sys/resource.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "core/support/cgroups.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

/// From a file with a name and a number at the start of each line.
std::optional<uint64_t> named_number(const fs::path& path, std::string_view wanted) {
  std::ifstream file(path);
  std::string name;
  uint64_t number = 0;
  while (file >> name >> number) {
    if (name == wanted) return number;
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return std::nullopt;
}

/// No limit is written "max" in v2, and as a huge number in v1. Above `memory.high` the kernel
/// throttles a process so hard that it is a limit too.
SystemMemory cgroup_limit(const fs::path& group) {
  uint64_t least = UINT64_MAX;
  for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (uint64_t limit = 0; std::ifstream(group / file) >> limit) least = std::min(least, limit);
  }
  if (least == UINT64_MAX) return {};
  const fs::path report = group / "memory.stat";
  const uint64_t used =
      named_number(report, "anon").value_or(named_number(report, "total_rss").value_or(0));
  return {.total = least, .available = less_or_zero(least, used)};
}

/// An rlimit counts address space, so what is mapped but not resident, such as most of each
/// thread's stack, is lost to everything else.
SystemMemory process_limit(int resource, std::string_view counted, const fs::path& root) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
  const fs::path report = root / "proc/self/status";
  const uint64_t mapped = named_number(report, counted).value_or(0) * 1024;
  const uint64_t resident = named_number(report, "RssAnon:").value_or(0) * 1024;
  return {.total = less_or_zero(limit.rlim_cur, less_or_zero(mapped, resident)),
          .available = less_or_zero(limit.rlim_cur, mapped)};
}

}  // namespace

SystemMemory system_memory(const fs::path& root) {
  SystemMemory memory;
#ifdef __APPLE__
  // macOS compresses and swaps to make room, so it has no figure for what is available.
  size_t size = sizeof memory.total;
  if (sysctlbyname("hw.memsize", &memory.total, &size, nullptr, 0) == 0)
    memory.available = memory.total;
#endif
  const fs::path report = root / "proc/meminfo";
  if (const auto kib = named_number(report, "MemTotal:")) memory.total = *kib * 1024;
  if (const auto kib = named_number(report, "MemAvailable:")) memory.available = *kib * 1024;
  const auto obey = [&](const SystemMemory& limit) {
    memory.total = std::min(memory.total, limit.total);
    memory.available = std::min(memory.available, limit.available);
  };
  for (const fs::path& group : cgroup_folders("memory", root)) obey(cgroup_limit(group));
  obey(process_limit(RLIMIT_DATA, "VmData:", root));
  obey(process_limit(RLIMIT_AS, "VmSize:", root));
  return memory;
}

}  // namespace tenon
