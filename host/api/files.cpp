#include "host/api/files.hpp"

#include <set>

#include "loaders/hub/model_files.hpp"
#include "loaders/model/stored_model.hpp"

namespace tenon::library {
namespace {

namespace fs = std::filesystem;

std::vector<OwnedItem> list_files(const fs::path& model, const Settings& settings) {
  std::vector<OwnedItem> files;
  const auto add_stored = [&](const char* kind, const fs::path& path) {
    for (const auto& entry : stored_files(path)) files.push_back({kind, entry.second});
  };
  add_stored("model", model);
  for (const AdapterSource& adapter : settings.adapters) add_stored("adapter", adapter.path);
  if (!settings.vision.mmproj.empty()) add_stored("model", settings.vision.mmproj);
  for (const fs::path& pin : settings.pins) files.push_back({"pin", pin});
  for (const fs::path& config : settings.config_files) files.push_back({"config", config});
  return files;
}

std::string short_name_of(std::string_view model) {
  if (std::error_code ignored; !fs::exists(model, ignored)) {
    hub::RepoName::parse(model);  // Fails for a mistyped path.
    return std::string(model);
  }
  const fs::path path = fs::absolute(model).lexically_normal();
  const std::string name = (path.has_filename() ? path : path.parent_path()).filename().string();
  const std::vector<hub::GgufModel> gguf = hub::find_gguf_models({name});
  return gguf.empty() ? name : gguf.front().name;
}

/// Looks `levels` deep, so that owner/repo is found and a loop of links is not followed for ever.
void search(const fs::path& root, const fs::path& below, int levels,
            std::vector<OwnedItem>& models) {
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

}  // namespace

fs::path fetch_weights(RuntimeState& runtime, std::string_view name,
                       const tenon_load_options& options) {
  const Settings& settings = runtime.plugins.settings();
  fs::path path = fetch_model(runtime, name, options);
  if (!settings.pins.empty()) {
    runtime.pinner.verify({"model", std::string(name), path}, settings.pins,
                          hashing_progress(options), runtime.log);
  }
  if (!settings.adapters.empty())
    runtime.log.warn("the setting lora does not apply to this command");
  return path;
}

std::vector<fs::path> input_files(const fs::path& model, const Settings& settings) {
  std::vector<fs::path> paths;
  for (const OwnedItem& file : list_files(model, settings)) paths.emplace_back(file.value);
  return paths;
}

}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_model_locate(tenon_runtime* runtime, const char* name,
                                const tenon_load_options* options, tenon_string* path) {
  return guarded([&] {
    cleared(path, "path");
    const auto state = begin_blocking_call(runtime, "tenon_model_locate");
    const tenon_load_options given = read_struct(options, "options");
    settings_for(*state, given);  // None applies, but a wrong one is refused as in a load.
    *path = export_string(fetch_model(*state, required_text(name, "name"), given).string());
  });
}

tenon_error* tenon_model_list_files(tenon_runtime* runtime, const char* name,
                                    const tenon_load_options* options, tenon_list* files) {
  return guarded([&] {
    cleared(files, "files");
    const auto state = begin_blocking_call(runtime, "tenon_model_list_files");
    const tenon_load_options given = read_struct(options, "options");
    const tenon::Settings settings = settings_for(*state, given);
    *files =
        export_list(list_files(fetch_model(*state, required_text(name, "name"), given), settings));
  });
}

tenon_error* tenon_model_short_name(const char* name, tenon_string* short_name) {
  return guarded([&] {
    cleared(short_name, "short_name");
    *short_name = export_string(short_name_of(required_text(name, "name")));
  });
}

tenon_error* tenon_model_search(const char* folder, tenon_list* models) {
  return guarded([&] {
    cleared(models, "models");
    std::vector<OwnedItem> found;
    search(required_text(folder, "folder"), {}, 2, found);
    *models = export_list(found);
  });
}
