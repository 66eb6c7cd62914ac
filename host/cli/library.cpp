#include "host/cli/library.hpp"

#include <chrono>
#include <utility>

#include "core/support/error.hpp"
#include "host/cli/interrupt.hpp"

namespace tenon::cli {
namespace {

LogLevel log_level(tenon_log_level level) {
  switch (level) {
    case TENON_LOG_DEBUG: return LogLevel::debug;
    case TENON_LOG_INFO: return LogLevel::info;
    case TENON_LOG_WARNING: return LogLevel::warning;
    default: return LogLevel::error;
  }
}

/// The flags' settings, with what --quiet or --verbose means for `log_level`.
std::vector<api::Setting> all_settings(const SettingFlags& flags, const Console& console) {
  std::vector<api::Setting> settings = flags.settings;
  if (console.verbosity() == Verbosity::quiet) settings.push_back({"log_level", "error"});
  if (console.verbosity() == Verbosity::verbose) settings.push_back({"log_level", "debug"});
  return settings;
}

api::LoadOptions load_options(Console& console, std::vector<api::Setting> settings) {
  return {.on_progress = show_progress(console), .settings = std::move(settings)};
}

}  // namespace

api::RuntimeOptions runtime_options(const SettingFlags& flags, const Console& console) {
  return {.config_file = flags.config_file,
          .use_environment = true,
          .use_default_config = true,
          .settings = all_settings(flags, console)};
}

api::Runtime start_runtime(const SettingFlags& flags, Console& console) {
  api::RuntimeOptions options = runtime_options(flags, console);
  options.on_log = [&console](tenon_log_level level, std::string_view message) {
    console.write_once(log_level(level), message);
  };
  return api::Runtime(options);
}

std::function<bool(const tenon_progress&)> show_progress(Console& console, const char* hashing) {
  return [&console, hashing](const tenon_progress& progress) {
    using Unit = Console::Unit;
    const auto show = [&](std::string_view task, Unit unit = Unit::bytes) {
      console.progress(task, progress.done, progress.total, unit);
    };
    switch (progress.stage) {
      case TENON_LOAD_DOWNLOADING:
        if (*progress.file != '\0') show(fmt::format("downloading {}", progress.file));
        break;
      case TENON_LOAD_PACKING: show("loading the weights"); break;
      case TENON_LOAD_QUANTIZING: show("quantizing"); break;
      case TENON_LOAD_VERIFYING: show(fmt::format("{} {}", hashing, progress.file)); break;
      case TENON_LOAD_CALIBRATING: show("collecting", Unit::tokens); break;
      case TENON_LOAD_MERGING: show("merging", Unit::matrices); break;
      default: break;
    }
    return !interrupted();
  };
}

ModelSession::ModelSession(const ModelFlags& flags, Console& console,
                           std::vector<api::Setting> settings)
    : runtime(start_runtime(flags, console)),
      model(load_model(runtime, flags.name, console, std::move(settings))),
      info(model.info()) {}

api::Model load_model(const api::Runtime& runtime, const std::string& name, Console& console,
                      std::vector<api::Setting> settings) {
  api::Model model = runtime.load_model(name, load_options(console, std::move(settings)));
  console.end_progress();
  throw_if_interrupted();
  return model;
}

api::Tokenizer load_tokenizer(const api::Runtime& runtime, const std::string& name,
                              Console& console) {
  api::Tokenizer tokenizer = runtime.load_tokenizer(name, load_options(console, {}));
  console.end_progress();
  throw_if_interrupted();
  return tokenizer;
}

std::string sole_adapter(const api::Model& model) {
  const tenon_model_info info = model.info();
  if (info.adapter_count > 1) {
    fail(ErrorKind::invalid_argument, "there are {} adapters, but only `serve` takes more than one",
         info.adapter_count);
  }
  return info.adapter_count == 1 ? info.adapters[0] : "";
}

api::Request request_logits(const api::Model& model, std::span<const api::Token> ids,
                            api::Callbacks callbacks) {
  return model.generate(
      ids, {.prefix_cache = false, .prompt_only = true, .adapter = sole_adapter(model)},
      std::move(callbacks));
}

api::Result wait(const api::Request& request) {
  while (true) {
    throw_if_interrupted();
    if (const auto result = request.wait_for(std::chrono::milliseconds(50))) return *result;
  }
}

}  // namespace tenon::cli
