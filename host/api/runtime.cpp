#include "host/api/runtime.hpp"

#include <dlfcn.h>

#include "loaders/convert/hub_quantizer.hpp"
#include "loaders/model/load_checkpoint.hpp"

namespace tenon::library {
namespace {

/// Where this library was loaded from, so that an installation can be moved.
/// It is found at load: the path may be relative, and the application may change its folder later.
const std::filesystem::path library_file = [] {
  Dl_info info{};
  std::error_code error;
  if (dladdr(&library_file, &info) == 0) return std::filesystem::path();
  return std::filesystem::canonical(info.dli_fname, error);
}();

std::filesystem::path library_folder() {
  if (library_file.empty()) fail(ErrorKind::internal, "libtenon cannot find its own file");
  return library_file.parent_path();
}

tenon_log_level export_level(LogLevel level) {
  switch (level) {
    case LogLevel::debug: return TENON_LOG_DEBUG;
    case LogLevel::info: return TENON_LOG_INFO;
    case LogLevel::warning: return TENON_LOG_WARNING;
    case LogLevel::error: break;
  }
  return TENON_LOG_ERROR;
}

Log make_log(CallbackGate& gate, const tenon_runtime_options& options, LogLevel lowest) {
  if (options.on_log == nullptr) return {};
  return Log([&gate, on_log = options.on_log, lowest](LogLevel level, std::string_view message) {
    if (level >= lowest) gate.pass(on_log, export_level(level), std::string(message).c_str());
  });
}

std::vector<ConfigFile> choose_config_files(const tenon_runtime_options& options) {
  if (options.config_file != nullptr) return find_config_files(options.config_file);
  if ((options.flags & TENON_RUNTIME_DEFAULT_CONFIG) != 0) return find_config_files();
  return {};
}

void apply_overrides(Settings& settings, std::span<const tenon_setting> overrides) {
  for (const tenon_setting& setting : overrides) {
    const std::string_view key = required_text(setting.key, "a setting's key");
    const std::string origin =
        setting.origin != nullptr ? setting.origin : fmt::format("the setting {}", key);
    apply_setting(settings, key, required_text(setting.value, origin), origin);
  }
}

}  // namespace

RuntimeState::RuntimeState(const tenon_runtime_options& options, const Settings& settings)
    : gate(options.user, options.release_user),
      log(make_log(gate, options, settings.log_level.value_or(LogLevel::warning))),
      threads(std::make_shared<ThreadPool>(settings.threads)),
      memory(std::make_shared<MemoryAccount>(options.memory_budget, settings.model.memory_limit)),
      plugins(settings, library_folder(), threads, log) {
  // Whatever the log level, which that file may have set.
  name_found_file(settings, make_log(gate, options, LogLevel::warning));
}

std::shared_ptr<RuntimeState> begin_blocking_call(tenon_runtime* runtime, std::string_view call) {
  refuse_inside_callback(call);
  return required(runtime, "runtime").state;
}

Settings read_settings(const tenon_runtime_options& options) {
  check_flags(options.flags, TENON_RUNTIME_ENVIRONMENT | TENON_RUNTIME_DEFAULT_CONFIG,
              "options.flags");
  Settings settings;
  for (const ConfigFile& file : choose_config_files(options)) apply_config_file(settings, file);
  if ((options.flags & TENON_RUNTIME_ENVIRONMENT) != 0) apply_environment(settings);
  apply_overrides(settings, array(options.settings, options.setting_count, "options.settings"));
  return settings;
}

Settings settings_for(const RuntimeState& runtime, const tenon_load_options& options) {
  const std::span overrides = array(options.settings, options.setting_count, "options.settings");
  Settings settings = runtime.plugins.settings();
  apply_overrides(settings, overrides);
  for (const std::string_view shared :
       {"threads", "log_level", "plugins.", "server.", "backends.options."}) {
    for (const tenon_setting& setting : overrides) {
      if (!std::string_view(setting.key).starts_with(shared)) continue;
      fail(ErrorKind::invalid_argument, "{} is a setting of the runtime, not of one model",
           setting.key);
    }
  }
  return settings;
}

bool report_progress(const tenon_load_options& options, tenon_load_stage stage,
                     std::string_view file, uint64_t done, uint64_t total) {
  if (options.on_progress == nullptr) return true;
  const std::string name(file);
  const tenon_progress progress{sizeof(tenon_progress), name.c_str(), done, total, stage};
  const CallbackScope scope;
  return options.on_progress(options.user, &progress);
}

void report_or_cancel(const tenon_load_options& options, tenon_load_stage stage,
                      std::string_view file, uint64_t done, uint64_t total) {
  if (!report_progress(options, stage, file, done, total)) {
    fail(ErrorKind::cancelled, "the progress callback cancelled the call");
  }
}

Pinner::Progress hashing_progress(const tenon_load_options& options) {
  return [options](std::string_view file, uint64_t done, uint64_t total) {
    return report_progress(options, TENON_LOAD_VERIFYING, file, done, total);
  };
}

std::filesystem::path fetch_model(const RuntimeState& runtime, std::string_view name,
                                  const tenon_load_options& options, Fetch when) {
  const auto progress = [&](std::string_view file, uint64_t done, uint64_t total) {
    return report_progress(options, TENON_LOAD_DOWNLOADING, file, done, total);
  };
  const auto quantizing = [&](uint64_t done, uint64_t total) {
    return report_progress(options, TENON_LOAD_QUANTIZING, "", done, total);
  };
  HubSettings hub = HubSettings::from_environment();
  hub.updates = when == Fetch::update;
  return resolve_model(name, hub, progress, runtime.log,
                       hub_quantizer(runtime.threads->size(), quantizing, runtime.log),
                       when == Fetch::for_tokenizer ? nullptr : require_supported);
}

}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_runtime_create(const tenon_runtime_options* options, tenon_runtime** runtime) {
  return guarded([&] {
    cleared(runtime, "runtime");
    refuse_inside_callback("tenon_runtime_create");
    const tenon_runtime_options given = read_struct(options, "options");
    *runtime = new tenon_runtime{std::make_shared<RuntimeState>(given, read_settings(given))};
  });
}

void tenon_runtime_release(tenon_runtime* runtime) {
  if (!is_usable(runtime)) return;
  RuntimeState& state = *runtime->state;
  if (!inside_callback()) state.disposer.drain();
  state.gate.close_and_drain();
  state.disposer.destroy(runtime);
}
