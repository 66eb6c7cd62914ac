#pragma once

#include <cstdint>
#include <istream>
#include <limits>
#include <optional>
#include <string>

namespace tenon::gpu {

/// MemAvailable in the text of /proc/meminfo: what is free, and the page cache that can be dropped.
inline std::optional<uint64_t> available_bytes(std::istream& meminfo) {
  std::string name;
  for (uint64_t kib = 0; meminfo >> name >> kib;) {
    if (name == "MemAvailable:") return kib << 10;
    meminfo.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return std::nullopt;
}

}  // namespace tenon::gpu
