// What a model takes and does, while it runs or before it is loaded.

#include <utility>

#include "core/engine/model/plan_memory.hpp"
#include "host/api/model.hpp"

namespace tenon::library {

void add_limits(tenon_memory& sum, const DeviceMemory& device,
                std::span<const PageBudget> budgets) {
  sum.weight_bytes += device.weights;
  sum.cache_limit_bytes += cache_limit(device, budgets);
  sum.scratch_bytes += device.scratch;
}

namespace {

void measure(LoadedModel& model, int32_t wanted, tenon_memory& sum) {
  const std::span<const DeviceMemory> devices = model.device_memory();
  if (wanted < TENON_ALL_DEVICES || std::cmp_greater_equal(wanted, devices.size())) {
    fail(ErrorKind::invalid_argument, "there is no device {}: the model runs on {}", wanted,
         devices.size());
  }
  const EngineStats stats = model.engine().stats();
  const std::span<const PageBudget> budgets = model.engine().model().page_budgets();
  for (const DeviceMemory& device :
       wanted == TENON_ALL_DEVICES ? devices : devices.subspan(wanted, 1)) {
    add_limits(sum, device, budgets);
    for (size_t group = 0; group < budgets.size(); ++group) {
      sum.cache_bytes += device.page[group] * stats.pages[group].touched;
      sum.cache_limit_bytes +=
          device.page[group] * less_or_zero(stats.pages[group].size, budgets[group].reserved);
    }
  }
  if (wanted != TENON_ALL_DEVICES) return;
  const tenon_memory& draft = model.draft_memory();
  sum.weight_bytes += draft.weight_bytes;
  sum.cache_limit_bytes += draft.cache_limit_bytes;
  sum.scratch_bytes += draft.scratch_bytes;
}

tenon_model_stats count(const Engine& engine) {
  tenon_model_stats out{};
  const EngineStats stats = engine.stats();
  const std::span<const PageBudget> budgets = engine.model().page_budgets();
  out.waiting_requests = stats.waiting;
  out.running_requests = stats.running;
  for (size_t group = 0; group < budgets.size(); ++group) {
    const PageCounts& pages = stats.pages[group];
    out.held_pages += pages.held;
    out.cached_pages += pages.cached;
    out.free_pages += std::max(pages.size, budgets[group].reserved) - pages.held - pages.cached;
  }
  out.prompt_tokens = stats.prompt_tokens;
  out.cached_tokens = stats.cached_tokens;
  out.generated_tokens = stats.generated_tokens;
  out.preemptions = stats.preemptions;
  out.steps = stats.steps;
  out.drafted_tokens = stats.drafted_tokens;
  out.accepted_tokens = stats.accepted_tokens;
  out.encoded_images = stats.encoded_images;
  out.encoder_bytes = stats.encoder_bytes;
  return out;
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_model_get_memory(const tenon_model* model, int32_t device,
                                    tenon_memory* memory) {
  return guarded(
      [&] { measure(*required(model, "model").state, device, blank_struct(memory, "memory")); });
}

tenon_error* tenon_model_get_stats(const tenon_model* model, tenon_model_stats* stats) {
  return guarded(
      [&] { write_struct(stats, count(required(model, "model").state->engine()), "stats"); });
}

tenon_error* tenon_model_estimate(tenon_runtime* runtime, const char* name,
                                  const tenon_load_options* options, tenon_estimate* estimate) {
  return guarded([&] {
    blank_struct(estimate, "estimate");
    tenon_estimate sum{};
    refuse_inside_callback("tenon_model_estimate");
    const std::shared_ptr<RuntimeState> state = required(runtime, "runtime").state;
    const tenon_load_options given = read_struct(options, "options");
    ModelSource source = open_model(*state, required_text(name, "name"), given);
    const ModelPlans plans = plan_models(*state, source, given);
    sum.context = plans.target.options.context;
    sum.reserved_bytes = plans.reserved_bytes();
    sum.encoder_bytes = plans.target.config.images.encoder_bytes;
    const auto add = [&](const tenon::ModelPlan& one) {
      sum.host_peak_bytes += likely_host_peak(one);
      for (const tenon::DeviceMemory& device : one.memory) {
        sum.weight_bytes += device.weights;
        sum.cache_limit_bytes += cache_limit(device, one.page_budgets);
        sum.scratch_bytes += device.scratch;
      }
    };
    add(plans.target);
    if (plans.draft) add(*plans.draft);
    write_struct(estimate, sum, "estimate");
  });
}
