#include "host/server/models/catalog.hpp"

#include <map>
#include <set>

#include "core/support/error.hpp"
#include "core/support/utf8.hpp"
#include "host/server/base/json.hpp"
#include "loaders/hub/model_files.hpp"

namespace tenon::server {
namespace {

namespace fs = std::filesystem;

std::string id_of(const std::string& model) {
  std::error_code ignored;
  if (!fs::exists(model, ignored)) {
    hub::RepoName::parse(model);  // A mistyped path should not wait for its first request.
    return model;
  }
  const fs::path path = fs::absolute(model).lexically_normal();
  const std::string name = (path.has_filename() ? path : path.parent_path()).filename().string();
  const std::vector<hub::GgufModel> gguf = hub::find_gguf_models({name});
  return gguf.empty() ? name : gguf.front().name;
}

/// Looks `levels` deep, so that owner/repo is found and a loop of links is not followed for ever.
void search(const fs::path& root, const fs::path& below, int levels,
            std::vector<NamedModel>& models) {
  std::error_code error;
  std::set<std::string> files;
  std::set<std::string> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(root / below, error)) {
    if (entry.path().filename().string().starts_with('.')) continue;
    std::error_code broken_link;
    (entry.is_directory(broken_link) ? folders : files).insert(below / entry.path().filename());
  }
  if (error && below.empty()) {
    fail(ErrorKind::not_found, "cannot read the models folder {}: {}", root.string(),
         error.message());
  }
  for (const hub::GgufModel& file : hub::find_gguf_models(files)) {
    models.push_back({file.name, root / file.first});
  }
  for (const std::string& folder : folders) {
    if (fs::exists(root / folder / "config.json", error)) {
      models.push_back({folder, root / folder});
    } else if (levels > 1) {
      search(root, folder, levels - 1, models);
    }
  }
}

std::vector<NamedModel> find_models(const ServerSettings& settings) {
  std::vector<NamedModel> found;
  for (const NamedModel& named : settings.models) {
    const std::string id = id_of(named.model);
    // An absolute path is one that hide_paths() is sure to recognize in a message.
    std::error_code ignored;
    found.push_back({named.name.empty() ? id : named.name, fs::exists(named.model, ignored)
                                                               ? fs::absolute(named.model).string()
                                                               : named.model});
  }
  if (!settings.models_dir.empty()) search(settings.models_dir, {}, 2, found);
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
