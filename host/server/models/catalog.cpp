#include "host/server/models/catalog.hpp"

#include <map>

#include <tenon/tools.hpp>

#include "core/support/error.hpp"
#include "core/support/utf8.hpp"
#include "host/server/base/json.hpp"

namespace tenon::server {
namespace {

namespace fs = std::filesystem;

std::vector<NamedModel> find_models(const ServerSettings& settings) {
  std::vector<NamedModel> found;
  for (const NamedModel& named : settings.models) {
    // It fails for a mistyped path, which should not wait for its first request.
    const std::string id = api::model_short_name(named.model);
    // An absolute path is one that hide_paths() is sure to recognize in a message.
    std::error_code ignored;
    found.push_back({named.name.empty() ? id : named.name, fs::exists(named.model, ignored)
                                                               ? fs::absolute(named.model).string()
                                                               : named.model});
  }
  if (!settings.models_dir.empty()) {
    for (const auto& [name, path] : api::model_search(settings.models_dir))
      found.push_back({name, path});
  }
  if (found.empty() && settings.models_dir.empty()) {
    fail(ErrorKind::invalid_argument, "there is no model to serve: give a MODEL or --models-dir");
  }
  if (found.empty()) {
    fail(ErrorKind::not_found, "{} holds no GGUF file, and no folder with a config.json",
         settings.models_dir.string());
  }
  return found;
}

}  // namespace

std::vector<CatalogEntry> make_catalog(const ServerSettings& settings,
                                       const std::vector<std::string>& adapters) {
  std::vector<CatalogEntry> models;
  std::map<std::string, std::string> by_id;
  for (const NamedModel& named : find_models(settings)) {
    if (!utf8::is_valid(named.name)) {
      fail(ErrorKind::invalid_argument, "the id of {} is not valid UTF-8", named.model);
    }
    const auto [other, is_new] = by_id.emplace(named.name, named.model);
    std::error_code ignored;
    if (is_new) {
      models.push_back({named.name, named.model});
    } else if (!fs::equivalent(other->second, named.model, ignored)) {
      fail(ErrorKind::invalid_argument, "{} and {} would both be called {}; name one: NAME=MODEL",
           other->second, named.model, named.name);
    }
  }

  for (const std::string& adapter : adapters) {
    if (settings.models.empty()) {
      fail(ErrorKind::invalid_argument,
           "the adapter {} needs a MODEL to belong to; --models-dir is not enough", adapter);
    }
    if (by_id.contains(adapter) || !utf8::is_valid(adapter)) {
      fail(
          ErrorKind::invalid_argument, "the adapter {} {}; name it: --lora NAME=PATH", adapter,
          utf8::is_valid(adapter) ? "has the id of a model" : "has a name that is not valid UTF-8");
    }
  }
  models.front().adapters = adapters;
  return models;
}

}  // namespace tenon::server
