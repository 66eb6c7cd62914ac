#pragma once

#include <cstdint>
#include <string>

namespace tenon {

/// A number of bytes, for people: "1.5 GiB".
std::string size_text(uint64_t bytes);

}  // namespace tenon
