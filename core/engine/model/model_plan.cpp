#include "core/engine/model/model_plan.hpp"

#include <algorithm>

#include "core/engine/model/cache_fit.hpp"
#include "core/engine/model/device_argmax.hpp"
#include "core/engine/model/plan_memory.hpp"
#include "core/runtime/fitting.hpp"
#include "core/support/error.hpp"
#include "core/support/size_text.hpp"

namespace tenon {
namespace {

/// A step's logits take at most this part of the budget, or 4 MiB, or 8 rows.
constexpr uint64_t logits_budget_part = 32;
constexpr uint64_t least_logits_bytes = 4 << 20;
constexpr uint64_t least_step_outputs = 8;

/// A context is not shortened below this to keep more of a model on a device.
constexpr uint32_t least_device_context = 8192;

/// An encoder computes a text in one step, so its working memory grows with the context.
constexpr uint32_t default_encoder_context = 8192;

bool may_leave_host(const PlacementPolicy& policy) {
  const auto is_elsewhere = [](const DeviceRef& device) {
    return !device.info().shares_host_memory();
  };
  return policy.split || std::ranges::any_of(policy.rules, is_elsewhere, &PlacementRule::device) ||
         std::ranges::any_of(policy.candidates, is_elsewhere, &PlacementPolicy::Candidate::device);
}

/// Plans once to learn a model's sizes, and again if fitting to them changes the options.
struct Planner {
  ModelPlan plan(const ModelOptions& given) const {
    ModelOptions chosen = given;
    const uint32_t longest = given.context != 0 ? given.context : longest_context(given);
    const bool fits_context = given.context == 0 && given.cache_tokens == 0;
    chosen.context =
        fits_context && may_leave_host(policy) ? std::min(longest, least_device_context) : longest;
    ModelPlan made = as_given(chosen, log);

    if (given.cache_states == 0) chosen.cache_states = states_that_fit(made, share);
    if (fits_context) chosen.context = context_that_fits(made, chosen, longest, share);
    if (chosen.context < longest) warn_of_cache(made, chosen, longest);
    if (chosen.context != made.options.context ||
        (given.cache_states == 0 && chosen.cache_states != made.options.cache_states)) {
      made = as_given(chosen, {});
    }
    if (!share.account) return made;
    if (given.cache_tokens == 0) chosen.cache_tokens = cache_tokens_that_fit(made, chosen);
    if (chosen.cache_tokens != given.cache_tokens) made = as_given(chosen, {});
    allow_spare_cache(made, given, *share.account);
    return made;
  }

  Program build(const ModelOptions& options, uint32_t context) const {
    Program program = build_program(checkpoint, {state_format(options.kv_type), options.kv_window,
                                                 options.kv_first.value_or(page_tokens), context});
    for (const Tap tap : options.taps) tap(program.graph());
    return program;
  }

  ModelPlan as_given(const ModelOptions& options, const Log& placement_log) const {
    const ModelOptions resolved = resolve_options(options, checkpoint.config.context);
    ModelPlan made{checkpoint.config, resolved, build(options, resolved.context),
                   policy.min_precision};
    const bool is_causal = made.program.is_causal(text_stage);
    if (!is_causal) made.options.step_rows = std::max(resolved.step_rows, resolved.context);
    // A cache that borrows has a page for each sequence that a step can hold.
    if (share.account && options.max_sequences == 0 && options.cache_tokens == 0) {
      made.options.max_sequences = options.step_rows;
    }
    made.step_outputs = share.account && is_causal ? step_outputs(made) : made.options.step_rows;
    made.page_budgets = budget_pages(made.program.graph().page_groups(), made.options);
    Fit fitted =
        fit(made.program.graph(), policy,
            {made.limits(), reserved_pages(made.page_budgets), options.weights}, placement_log);
    made.placement = std::move(fitted.placement);
    made.memory = std::move(fitted.memory);
    return made;
  }

  uint32_t step_outputs(const ModelPlan& made) const {
    const uint64_t bytes =
        std::max(share.account->budget() / logits_budget_part, least_logits_bytes);
    const uint64_t rows = std::max(bytes / made.output_row_bytes(), least_step_outputs);
    return static_cast<uint32_t>(std::min<uint64_t>(rows, made.options.step_rows));
  }

  /// For a context that is unset, before memory is considered.
  uint32_t longest_context(const ModelOptions& given) const {
    const uint32_t own = resolve_options(given, checkpoint.config.context).context;
    if (given.cache_tokens == 0 && own > default_encoder_context &&
        !build(given, own).is_causal(text_stage)) {
      log.warn(
          "the context is {} and not the model's {}, since a text is computed in one step; set "
          "context to change that",
          default_encoder_context, own);
      return default_encoder_context;
    }
    if (given.cache_tokens == 0 || pages_for(given.cache_tokens) >= pages_for(own)) return own;
    const Program program = build(given, own);
    if (std::ranges::none_of(program.graph().page_groups(), &Retention::keeps_all)) return own;
    log.warn("the context is {} and not the model's {}, to fit cache_tokens", given.cache_tokens,
             own);
    return given.cache_tokens;
  }

  void warn_of_cache(const ModelPlan& made, const ModelOptions& chosen, uint32_t longest) const {
    uint64_t cache = 0;
    for (const DeviceMemory& memory : made.memory) {
      cache += cache_limit(memory, budgets_for(made, chosen, longest));
    }
    log.warn(
        "the context is {} and not the model's {}, whose cache could grow to {}; set context, "
        "or a smaller kv_type, to change that",
        chosen.context, longest, size_text(cache));
  }

  const Checkpoint& checkpoint;
  const PlacementPolicy& policy;
  const Log& log;
  const MemoryShare& share;
};

}  // namespace

tenon_limits ModelPlan::limits() const {
  return {.size = sizeof(tenon_limits),
          .rows = options.step_rows,
          .sequences = options.max_sequences,
          .outputs = step_outputs,
          .context = options.context,
          .min_precision = c_name_of(min_precision)};
}

uint64_t ModelPlan::output_row_bytes() const {
  uint64_t columns = 0;
  for (const Port& port : program.stages()[text_stage].outputs) {
    columns += program.graph().values()[port.value].columns;
  }
  return columns * sizeof(float);
}

ModelPlan plan_model(const Checkpoint& checkpoint, const ModelOptions& options,
                     const PlacementPolicy& policy, const Log& log, const MemoryShare& share) {
  // An image whose rows see each other needs one step, and other requests need rows beside it.
  ModelOptions widened = options;
  widened.step_rows = std::max(options.step_rows, 2 * checkpoint.config.images.two_way_rows);
  ModelPlan plan = Planner{checkpoint, policy, log, share}.plan(widened);
  add_device_argmax(plan);
  if (plan.options.context > checkpoint.config.context) {
    log.warn("the context of {} is longer than the {} that the model is made for",
             plan.options.context, checkpoint.config.context);
  }
  for (const std::string& device : plan.placement.full_devices) {
    log.warn("{} has no room for all of the model; `tenon explain` shows where the rest runs",
             device);
  }
  return plan;
}

}  // namespace tenon
