#include "core/engine/model_plan.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "core/runtime/abi_node.hpp"
#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "core/support/system_memory.hpp"

namespace tenon {
namespace {

/// A context that is shortened to fit is a multiple of this.
constexpr uint32_t context_granule = 1024;

/// Plans reuse their buffers, so that only a few values are alive at a time.
uint64_t guess_scratch(const Graph& graph, uint32_t rows) {
  std::vector<uint64_t> widths;
  for (const Value& value : graph.values()) {
    if (value.rows == RowSet::all) widths.push_back(value.columns);
  }
  std::ranges::sort(widths, std::greater());
  widths.resize(4);
  return std::reduce(widths.begin(), widths.end()) * rows * sizeof(float);
}

DeviceMemory measure_device(const ModelPlan& plan, size_t index) {
  const Graph& graph = plan.built.graph;
  Device& device = *plan.placement.devices[index];
  std::vector<tenon_weight_desc> weights = describe_weights(graph);
  std::set<PoolId> pools;
  for (size_t node = 0; node < graph.nodes().size(); ++node) {
    if (plan.placement.nodes[node].device != index) continue;
    add_uses(graph.nodes()[node], weights);
    if (const std::optional<PoolId> pool = graph.nodes()[node].pool) pools.insert(*pool);
  }

  DeviceMemory memory{.scratch = guess_scratch(graph, plan.options.step_rows)};
  for (WeightId id = 0; id < weights.size(); ++id) {
    if (weights[id].uses == 0) continue;
    const Tensor& tensor = graph.weights()[id];
    if (borrow_weight(device, weights[id], tensor, plan.options.weights)) {
      memory.mapped += tensor.bytes();
    } else {
      memory.weights += device.measure_weight(weights[id]).bytes;
    }
  }
  for (const PoolId pool : pools) {
    const tenon_pool_desc desc = describe_pool(graph.pools()[pool]);
    memory.page[desc.group] += device.measure_page(desc);
  }
  return memory;
}

/// The sum over the devices that compute in the host's memory.
DeviceMemory host_memory(const ModelPlan& plan) {
  DeviceMemory sum;
  for (size_t index = 0; index < plan.memory.size(); ++index) {
    if (plan.placement.devices[index]->ref().info().memory_domain != TENON_DOMAIN_HOST) continue;
    const DeviceMemory& memory = plan.memory[index];
    sum.weights += memory.weights;
    sum.scratch += memory.scratch;
    std::ranges::transform(sum.page, memory.page, sum.page.begin(), std::plus());
  }
  return sum;
}

void warn_if_mostly_packed(const ModelPlan& plan, const Log& log) {
  uint64_t packed = 0;
  uint64_t mapped = 0;
  for (const DeviceMemory& memory : plan.memory) {
    packed += memory.weights;
    mapped += memory.mapped;
  }
  if (packed <= mapped) return;
  log.warn(
      "only {} of the weights can be mapped; {} will be packed, since they are converted as they "
      "load or their backend keeps its own copy",
      size_text(mapped), size_text(packed));
}

SystemMemory memory_for(const ModelOptions& options) {
  if (options.memory_limit == 0) return system_memory();
  return {.total = options.memory_limit, .available = options.memory_limit};
}

ModelPlan plan_as_given(const Checkpoint& checkpoint, const ModelOptions& options,
                        const PlacementPolicy& policy, const Log& log) {
  ModelPlan plan{.options = resolve_options(options, checkpoint.config.context)};
  plan.built =
      build_graph(checkpoint, {state_format(options.kv_type), options.kv_window,
                               options.kv_first.value_or(page_tokens), plan.options.context});
  plan.page_budgets = budget_pages(plan.built.graph.page_groups(), plan.options);
  plan.placement = place(plan.built.graph, policy, plan.limits(), log);
  for (size_t index = 0; index < plan.placement.devices.size(); ++index) {
    plan.memory.push_back(measure_device(plan, index));
  }
  return plan;
}

/// The plan's context, or a shorter one whose cache leaves half of the spare memory to others. It
/// goes by the total, so that it is the same from one run to the next.
uint32_t context_that_fits(const ModelPlan& plan, ModelOptions options) {
  const DeviceMemory host = host_memory(plan);
  const uint64_t total = memory_for(options).total;
  if (total <= host.weights) return plan.options.context;
  const auto fits = [&] {
    const auto budgets = budget_pages(plan.built.graph.page_groups(), resolve_options(options, 0));
    return cache_limit(host, budgets) <= (total - host.weights) / 2;
  };
  options.context = plan.options.context;
  while (options.context > context_granule && !fits()) {
    options.context = (options.context - 1) / context_granule * context_granule;
  }
  return options.context;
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
  ModelPlan plan = plan_as_given(checkpoint, options, policy, log);
  if (plan.options.context > checkpoint.config.context) {
    log.warn("the context of {} is longer than the {} that the model is made for",
             plan.options.context, checkpoint.config.context);
  }
  if (options.context != 0 || options.cache_tokens != 0) return plan;

  ModelOptions shorter = options;
  shorter.context = context_that_fits(plan, options);
  if (shorter.context == plan.options.context) return plan;
  log.warn(
      "the context is {} and not the model's {}, whose cache could grow to {}; set context, "
      "or a smaller kv_type, to change that",
      shorter.context, plan.options.context,
      size_text(cache_limit(host_memory(plan), plan.page_budgets)));
  return plan_as_given(checkpoint, shorter, policy, {});
}

void check_memory(const ModelPlan& plan, const Log& log) {
  const DeviceMemory host = host_memory(plan);
  const SystemMemory system = memory_for(plan.options);
  const uint64_t needed = host.weights + host.scratch;
  const bool is_mapped = plan.options.weights == WeightMode::mapped;
  if (is_mapped) warn_if_mostly_packed(plan, log);
  if (needed > system.available) {
    fail(
        ErrorKind::out_of_memory,
        "the model needs {} of memory ({} for weights and about {} to work in), but only {} of {} "
        "is available. Free some, {}or use a smaller quantization; or set memory_limit_mib, to try "
        "all the same",
        size_text(needed), size_text(host.weights), size_text(host.scratch),
        size_text(system.available), size_text(system.total),
        is_mapped ? "" : "set weights = \"mapped\" to leave them in the file, ");
  }
  const uint64_t cache = cache_limit(host, plan.page_budgets);
  if (needed + cache > system.total) {
    log.warn(
        "the cache may grow to {}, but the model leaves only {} of memory; lower context or "
        "cache_tokens, or use a smaller kv_type",
        size_text(cache), size_text(system.total - std::min(needed, system.total)));
  }
}

uint64_t cache_limit(const DeviceMemory& memory, std::span<const PageBudget> budgets) {
  uint64_t bytes = 0;
  for (size_t group = 0; group < budgets.size(); ++group) {
    bytes += memory.page[group] * budgets[group].limit;
  }
  return bytes;
}

}  // namespace tenon
