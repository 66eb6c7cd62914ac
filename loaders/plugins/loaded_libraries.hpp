#pragma once

#include <set>
#include <string>

namespace tenon {

/// The path of each shared library that this process has loaded.
std::set<std::string> loaded_libraries();

}  // namespace tenon
