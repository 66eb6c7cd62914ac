#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tenon {

/// An environment variable, unless it is unset or empty.
std::optional<std::string> read_variable(const char* name);

enum class UserFolder { config, data, cache };

/// Tenon's own folder of that kind, as the XDG Base Directory Specification places it:
/// ~/.cache/tenon, say. It may not exist. There is none for a user without a home.
std::optional<std::filesystem::path> user_folder(UserFolder kind);

}  // namespace tenon
