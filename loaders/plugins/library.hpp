#pragma once

#include <tenon/abi/backend.h>

#include "loaders/plugins/manifest.hpp"

namespace tenon {

/// Fails unless the manifest's ABI is this host's and its library is there. Runs none of its code.
void check_library(const Manifest& manifest);

/// Loads the library for the life of the process, and returns its table, if that agrees with the
/// manifest. This runs the plugin's code, so its CPU features must have been checked.
const tenon_backend& load_library(const Manifest& manifest);

}  // namespace tenon
