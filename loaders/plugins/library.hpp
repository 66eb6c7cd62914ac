#pragma once

#include <string>
#include <string_view>

#include <tenon/abi/backend.h>

#include "loaders/plugins/manifest.hpp"

namespace tenon {

/// The refusal of a plugin whose files are no longer those that this process began to use.
inline constexpr std::string_view restart_advice =
    "it was upgraded or removed while this program was running; restart the program";

/// Differs once the manifest or the library has been replaced, written to or removed.
std::string stamp_of(const Manifest& manifest);

/// Fails unless the manifest's ABI is this host's and its library is there, and is still the one
/// that this process loaded from that path, if it loaded one. Runs none of its code.
void check_library(const Manifest& manifest);

/// Loads the library for the life of the process, and returns its table, if that agrees with the
/// manifest. This runs the plugin's code, so its CPU features must have been checked.
const tenon_backend& load_library(const Manifest& manifest);

}  // namespace tenon
