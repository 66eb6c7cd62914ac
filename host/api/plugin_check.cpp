#include <algorithm>
#include <array>
#include <random>

#include "core/conformance/divergence.hpp"
#include "core/conformance/kit.hpp"
#include "core/models/families.hpp"
#include "host/api/json_report.hpp"
#include "host/api/runtime.hpp"
#include "loaders/model/load_checkpoint.hpp"

namespace tenon::library {
namespace {

constexpr uint32_t model_tokens = 40;  ///< More than a page of the cache.

/// Names what runs next, which is the only trace that a crash leaves.
void announce(const tenon_check_options& options, std::string_view what) {
  report_or_cancel(progress_options(options), TENON_LOAD_CHECKING, what, 0, 0);
}

Json run_cases(const RuntimeState& runtime, const DeviceRef& plugin, const Backend& reference,
               const tenon_check_options& options) {
  const KitOptions kit{.plugin_options = plugin.backend->options(),
                       .device = plugin.index,
                       .filter = options.filter != nullptr ? options.filter : "",
                       .seed = options.seed,
                       .on_start = [&](std::string_view name) { announce(options, name); }};
  const KitReport report =
      run_conformance_kit(plugin.backend->table(), reference.table(), kit, runtime.log);
  Json ops = Json::array();
  for (const auto& [op, passed, failed, refused] : report.by_op()) {
    ops.push_back({{"op", op}, {"passed", passed}, {"failed", failed}, {"refused", refused}});
  }
  Json cases = Json::array();
  for (const CaseResult& result : report.cases) {
    constexpr std::array outcomes{"passed", "failed", "refused"};
    cases.push_back({{"name", result.name},
                     {"outcome", outcomes.at(static_cast<size_t>(result.outcome))},
                     {"detail", result.detail}});
  }
  return {{"plugin", plugin.backend->name()},
          {"passed", report.passed()},
          {"ops", std::move(ops)},
          {"cases", std::move(cases)}};
}

Json run_model(const RuntimeState& runtime, const DeviceRef& plugin, const DeviceRef& reference,
               const tenon_check_options& options) {
  const std::filesystem::path path = fetch_model(runtime, options.model, progress_options(options));
  const Checkpoint checkpoint = load_checkpoint(path, runtime.log);
  const Program program =
      build_program(checkpoint, {state_format(runtime.plugins.settings().model.kv_type)});
  std::mt19937_64 random(options.seed);
  std::vector<TokenId> tokens(std::min(model_tokens, checkpoint.config.context));
  for (TokenId& token : tokens) token = random() % checkpoint.config.vocabulary;

  announce(options, path.string());
  const DivergenceReport report = find_divergence(program.graph(), tokens, plugin, reference);
  Json divergence;
  if (const auto& first = report.first) {
    divergence = {{"node", first->node}, {"op", first->op}, {"detail", first->detail}};
  }
  return {{"plugin", plugin.backend->name()},
          {"passed", !report.first},
          {"nodes", report.nodes},
          {"checked", report.checked},
          {"divergence", divergence}};
}

Json check(RuntimeState& runtime, std::string_view name, const tenon_check_options& options) {
  if (options.model != nullptr && options.filter != nullptr) {
    fail(ErrorKind::invalid_argument, "a check takes a filter or a model, not both");
  }
  // The probe would only refuse a faulty plugin, where the point is to describe its faults.
  const auto backend = runtime.plugins.open(name, PluginRegistry::Probe::skip);
  const auto reference = runtime.plugins.open("reference", PluginRegistry::Probe::skip);
  if (options.device >= backend->devices().size()) {
    fail(ErrorKind::invalid_argument,
         "the device (--device) is {}, but the last device of {} is {}", options.device,
         backend->name(), backend->devices().size() - 1);
  }
  const DeviceRef plugin{backend, static_cast<uint32_t>(options.device)};
  Json report = options.model != nullptr ? run_model(runtime, plugin, {reference}, options)
                                         : run_cases(runtime, plugin, *reference, options);
  announce(options, "");
  return report;
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_plugin_check(tenon_runtime* runtime, const char* plugin,
                                const tenon_check_options* options, tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    const auto state = begin_blocking_call(runtime, "tenon_plugin_check");
    *json = export_json(
        check(*state, required_path(plugin, "plugin"), read_struct(options, "options")));
  });
}
