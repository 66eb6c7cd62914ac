#include "host/api/json_report.hpp"
#include "host/api/runtime.hpp"
#include "loaders/hub/cache_contents.hpp"
#include "loaders/hub/resolve_model.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon::library {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder() {
  fs::path cache = HubSettings::from_environment().cache;
  if (cache.empty()) fail(ErrorKind::invalid_argument, "there is no cache folder: set HF_HOME");
  return cache;
}

/// Gives the cause if the model's tokenizer, or a setting beside it, is one that Tenon lacks.
void warn_of_unsupported_text(const fs::path& model, const Log& log) {
  try {
    load_text_assets(model, {});
  } catch (const Error& error) {
    // Any other fault is for a load to report.
    if (error.kind() == ErrorKind::unsupported)
      log.warn("the model cannot read or write text: {}", error.what());
  }
}

fs::path pull(const RuntimeState& runtime, std::string_view name,
              const tenon_load_options& options) {
  if (std::error_code ignored; fs::exists(name, ignored)) {
    fail(ErrorKind::invalid_argument,
         "{} is a path here, which wins over a repository; there is nothing to pull", name);
  }
  fs::path path = fetch_model(runtime, name, options, Fetch::update);
  warn_of_unsupported_text(path, runtime.log);
  return path;
}

Json describe(const hub::CachedRepo& repo) {
  Json models = Json::array();
  for (const auto& [name, bytes, is_whole] : repo.models) {
    models.push_back({{"name", name}, {"bytes", bytes}, {"whole", is_whole}});
  }
  return {{"repository", repo.id},
          {"bytes", repo.bytes},
          {"partial_bytes", repo.partial_bytes},
          {"models", models}};
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_hub_pull(tenon_runtime* runtime, const char* name,
                            const tenon_load_options* options, tenon_string* path) {
  return guarded([&] {
    cleared(path, "path");
    const auto state = begin_blocking_call(runtime, "tenon_hub_pull");
    const tenon_load_options given = read_struct(options, "options");
    settings_for(*state, given);  // None applies, but a wrong one is refused as in a load.
    *path = export_string(pull(*state, required_text(name, "name"), given).string());
  });
}

tenon_error* tenon_hub_list(tenon_runtime* runtime, tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    begin_blocking_call(runtime, "tenon_hub_list");
    const std::filesystem::path folder = cache_folder();
    Json repos = Json::array();
    for (const auto& repo : tenon::hub::list_cache(folder)) repos.push_back(describe(repo));
    *json = export_json({{"folder", folder.string()}, {"repositories", repos}});
  });
}

tenon_error* tenon_hub_remove(tenon_runtime* runtime, const char* name, uint64_t flags,
                              tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    begin_blocking_call(runtime, "tenon_hub_remove");
    check_flags(flags, TENON_REMOVE_DRY_RUN, "flags");
    const tenon::hub::Removal removal(cache_folder(), required_text(name, "name"));
    const Json report{{"bytes", removal.bytes()}, {"weight_files", removal.weight_files()}};
    if ((flags & TENON_REMOVE_DRY_RUN) == 0) removal.carry_out();
    *json = export_json(report);
  });
}
