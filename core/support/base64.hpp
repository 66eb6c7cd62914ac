#pragma once

#include <optional>
#include <string>

namespace tenon {

/// Line breaks are allowed, since `base64` writes them, and the padding may be left out.
std::optional<std::string> from_base64(std::string text);

}  // namespace tenon
