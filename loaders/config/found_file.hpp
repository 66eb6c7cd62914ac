// A tenon.toml in the current folder may have come with a download, so it is not taken for the
// user's.
#pragma once

#include <string_view>

namespace tenon {

/// Whether a key can expose, load or fetch nothing. A new key is not, until it is listed.
bool is_harmless_key(std::string_view key);

}  // namespace tenon
