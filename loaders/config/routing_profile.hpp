#pragma once

#include <filesystem>
#include <string_view>

#include "core/runtime/placement.hpp"

namespace tenon {

inline constexpr std::string_view routing_format = "tenon-routing/1";

/// Reads what `tenon routing` writes. docs/backends.md has the format.
ExpertCounts read_routing_profile(const std::filesystem::path& path);

}  // namespace tenon
