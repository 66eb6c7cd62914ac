#pragma once

#include <cstdint>
#include <random>
#include <string>

#include <fmt/core.h>

namespace tenon {

inline uint64_t random_bits() {
  thread_local std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

inline std::string random_id(std::string_view prefix) {
  return fmt::format("{}{:016x}{:016x}", prefix, random_bits(), random_bits());
}

}  // namespace tenon
