#include "core/engine/model/plan_memory.hpp"

#include <algorithm>
#include <functional>

#include "core/support/error.hpp"
#include "core/support/size_text.hpp"

namespace tenon {
namespace {

/// The tokenizer's tables, the grammars' trie, and a few rows for sampling.
constexpr uint64_t bytes_per_vocabulary_entry = 320;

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

}  // namespace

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

SystemMemory memory_for(const ModelOptions& options) {
  if (options.memory_limit == 0) return system_memory();
  return {.total = options.memory_limit, .available = options.memory_limit};
}

uint64_t fixed_bytes(const ModelPlan& plan) {
  const DeviceMemory host = host_memory(plan);
  const uint64_t outputs = plan.step_outputs * plan.output_row_bytes();
  return host.weights + host.scratch + outputs +
         plan.config.vocabulary * bytes_per_vocabulary_entry;
}

uint64_t reserved_bytes(const ModelPlan& plan) {
  return fixed_bytes(plan) + cache_limit(host_memory(plan), plan.page_budgets);
}

void check_memory(const ModelPlan& plan, const Log& log) {
  const DeviceMemory host = host_memory(plan);
  const SystemMemory system = memory_for(plan.options);
  const uint64_t needed = host.weights + host.scratch;
  const bool is_mapped = plan.options.weights == WeightMode::mapped;
  if (is_mapped) warn_if_mostly_packed(plan, log);
  if (needed > system.available) {
    fail(ErrorKind::out_of_memory,
         "the model needs {} of memory ({} for weights and about {} to work in), but only {} of {} "
         "is available. Free some, {}or use a smaller quantization; or set memory_limit, to try "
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

uint64_t likely_host_peak(const ModelPlan& plan) {
  const DeviceMemory host = host_memory(plan);
  const ModelOptions& options = plan.options;
  const uint64_t rows_used = std::min<uint64_t>(
      uint64_t{options.max_sequences} * (1 + options.draft_tokens), plan.step_outputs);
  return host.weights + cache_limit(host, plan.page_budgets) + host.scratch +
         rows_used * plan.output_row_bytes();
}

uint64_t cache_limit(const DeviceMemory& memory, std::span<const PageBudget> budgets) {
  return memory.cache(reserved_pages(budgets));
}

}  // namespace tenon
