#pragma once

#include <vector>

#include "loaders/config/server_settings.hpp"

namespace tenon::server {

/// The models that were named, and then those in `models_dir`, each with its id as its name. Fails
/// if there is none, if a path does not exist, or if two have one id.
std::vector<NamedModel> find_models(const ServerSettings& settings);

}  // namespace tenon::server
