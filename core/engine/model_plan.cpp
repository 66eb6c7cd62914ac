#include "core/engine/model_plan.hpp"

#include <algorithm>

#include "core/engine/plan_memory.hpp"
#include "core/runtime/fitting.hpp"
#include "core/support/error.hpp"
#include "core/support/size_text.hpp"

namespace tenon {
namespace {

/// A context that is shortened to fit is a multiple of this.
constexpr uint32_t context_granule = 1024;

/// A context is not shortened below this to keep more of a model on a device.
constexpr uint32_t least_device_context = 8192;

/// An encoder computes a text in one step, so its working memory grows with the context.
constexpr uint32_t default_encoder_context = 8192;

void keep_choices(Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (node.is(TENON_OP_MOE_ROUTE)) graph.keep(node.outputs[0].value);
  }
}

void keep_inputs_of_products(Graph& graph) {
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (node.is(TENON_OP_MOE_EXPERTS)) graph.keep(graph.expose_hidden_rows(index).value);
    if (!node.is(TENON_OP_MOE_EXPERTS) && !node.is(TENON_OP_LINEAR)) continue;
    for (const Operand& input : node.inputs) graph.keep(input.value);
  }
}

ModelPlan plan_as_given(const Checkpoint& checkpoint, const ModelOptions& options,
                        const PlacementPolicy& policy, const Log& log) {
  ModelPlan plan{.options = resolve_options(options, checkpoint.config.context)};
  if (checkpoint.config.is_encoder) {
    plan.options.step_rows = std::max(plan.options.step_rows, plan.options.context);
  }
  plan.built =
      build_graph(checkpoint, {state_format(options.kv_type), options.kv_window,
                               options.kv_first.value_or(page_tokens), plan.options.context});
  plan.page_budgets = budget_pages(plan.built.graph.page_groups(), plan.options);
  if (options.count_experts) keep_choices(plan.built.graph);
  if (options.shows_products) keep_inputs_of_products(plan.built.graph);
  Fit fitted = fit(plan.built.graph, policy,
                   {plan.limits(), page_limits(plan.page_budgets), options.weights}, log);
  plan.placement = std::move(fitted.placement);
  plan.memory = std::move(fitted.memory);
  return plan;
}

std::vector<PageBudget> budgets_for(const ModelPlan& plan, ModelOptions options, uint32_t context) {
  options.context = context;
  return budget_pages(plan.built.graph.page_groups(), resolve_options(options, 0));
}

/// Whether such a cache leaves half of the host's spare memory to others. It goes by the total, so
/// that it is the same from one run to the next.
bool fits_host(const ModelPlan& plan, uint64_t total, std::span<const PageBudget> budgets) {
  const DeviceMemory host = host_memory(plan);
  return total <= host.weights || cache_limit(host, budgets) <= (total - host.weights) / 2;
}

/// Whether it would push nothing off a device.
bool fits_devices(const ModelPlan& plan, std::span<const PageBudget> budgets) {
  for (size_t index = 0; index < plan.memory.size(); ++index) {
    const std::optional<uint64_t> budget = plan.placement.budgets[index];
    if (cache_limit(plan.memory[index], budgets) == 0) continue;
    if (budget && !leaves_room(*budget, plan.memory[index], page_limits(budgets))) return false;
  }
  return true;
}

/// The longest context up to `longest` that suits the plan's placement.
uint32_t context_that_fits(const ModelPlan& plan, const ModelOptions& options, uint32_t longest) {
  const uint64_t total = memory_for(options).total;
  uint32_t context = longest;
  while (context > context_granule) {
    const std::vector<PageBudget> budgets = budgets_for(plan, options, context);
    if (fits_host(plan, total, budgets) &&
        (context <= plan.options.context || fits_devices(plan, budgets))) {
      break;
    }
    context = (context - 1) / context_granule * context_granule;
  }
  return context;
}

bool may_leave_host(const PlacementPolicy& policy) {
  const auto is_elsewhere = [](const DeviceRef& device) {
    return !device.info().shares_host_memory();
  };
  return policy.split || std::ranges::any_of(policy.rules, is_elsewhere, &PlacementRule::device) ||
         std::ranges::any_of(policy.candidates, is_elsewhere, &PlacementPolicy::Candidate::device);
}

ModelPlan plan_with_fitting_context(const Checkpoint& checkpoint, const ModelOptions& options,
                                    const PlacementPolicy& policy, const Log& log) {
  uint32_t longest = resolve_options(options, checkpoint.config.context).context;
  if (checkpoint.config.is_encoder && longest > default_encoder_context) {
    log.warn(
        "the context is {} and not the model's {}, since a text is computed in one step; set "
        "context to change that",
        default_encoder_context, longest);
    longest = default_encoder_context;
  }
  ModelOptions chosen = options;
  chosen.context = may_leave_host(policy) ? std::min(longest, least_device_context) : longest;
  ModelPlan plan = plan_as_given(checkpoint, chosen, policy, log);
  chosen.context = context_that_fits(plan, options, longest);
  if (chosen.context < longest) {
    uint64_t cache = 0;
    for (const DeviceMemory& memory : plan.memory) {
      cache += cache_limit(memory, budgets_for(plan, options, longest));
    }
    log.warn(
        "the context is {} and not the model's {}, whose cache could grow to {}; set context, "
        "or a smaller kv_type, to change that",
        chosen.context, longest, size_text(cache));
  }
  if (chosen.context == plan.options.context) return plan;
  return plan_as_given(checkpoint, chosen, policy, {});
}

}  // namespace

tenon_limits ModelPlan::limits() const {
  return {.size = sizeof(tenon_limits),
          .rows = options.step_rows,
          .sequences = options.max_sequences,
          .outputs = options.step_rows,
          .context = options.context};
}

ModelPlan plan_model(const Checkpoint& checkpoint, const ModelOptions& options,
                     const PlacementPolicy& policy, const Log& log) {
  const bool is_given = options.context != 0 || options.cache_tokens != 0;
  ModelPlan plan = is_given ? plan_as_given(checkpoint, options, policy, log)
                            : plan_with_fitting_context(checkpoint, options, policy, log);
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
