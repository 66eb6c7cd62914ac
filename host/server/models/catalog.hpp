#pragma once

#include <string>
#include <vector>

#include "loaders/config/server_settings.hpp"

namespace tenon::server {

struct CatalogEntry {
  std::string id;
  std::string source;
  std::vector<std::string> adapters;  ///< Further ids.
};

/// The models that were named, the first of which has the adapters, and then those in `models_dir`.
/// Fails if there is none, if a path does not exist, or if two have one id.
std::vector<CatalogEntry> make_catalog(const ServerSettings& settings,
                                       const std::vector<std::string>& adapters);

}  // namespace tenon::server
