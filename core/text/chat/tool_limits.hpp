#pragma once

#include <cstddef>
#include <string_view>

namespace tenon {

inline constexpr size_t max_tools = 1024;
inline constexpr size_t max_tool_name_bytes = 128;
inline constexpr std::string_view tool_name_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

}  // namespace tenon
