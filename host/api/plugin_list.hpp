#pragma once

#include <span>
#include <string>

#include "loaders/plugins/plugin_registry.hpp"

namespace tenon::library {

/// docs/libtenon.md lists the keys.
std::string plugins_to_json(std::span<const PluginStatus> plugins);

}  // namespace tenon::library
