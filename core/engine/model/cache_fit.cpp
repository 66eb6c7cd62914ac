#include "core/engine/model/cache_fit.hpp"

#include <algorithm>

#include "core/engine/model/plan_memory.hpp"
#include "core/runtime/fitting.hpp"

namespace tenon {
namespace {

/// A context that is shortened to fit is a multiple of this.
constexpr uint32_t context_granule = 1024;

/// A context is not shortened below this to leave room for other models.
constexpr uint32_t least_shared_context = 4096;

constexpr uint32_t most_device_contexts = 4;

/// What the budget has for a cache, if this model is the only one. Like a device, it keeps room
/// for the vision encoder.
uint64_t room_in_budget(const ModelPlan& plan, const MemoryAccount& account) {
  return less_or_zero(account.room_for_models(),
                      fixed_bytes(plan) + plan.config.images.encoder_bytes);
}

/// Half of what the model leaves. It goes by the total, so that it is the same from run to run.
uint64_t room_alone(const ModelPlan& plan, const MemoryShare& share) {
  const uint64_t half = less_or_zero(memory_for(plan.options).total, fixed_bytes(plan)) / 2;
  if (!share.account || !share.account->is_strict()) return half;
  return std::min(half, room_in_budget(plan, *share.account));
}

/// A third of the budget's room beside one other model, and a quarter beside more.
uint64_t room_beside_others(const ModelPlan& plan, const MemoryShare& share) {
  if (!share.account || share.other_models == 0) return room_alone(plan, share);
  const uint64_t parts = 2 + std::min<uint64_t>(share.other_models, 2);
  return std::min(room_alone(plan, share), room_in_budget(plan, *share.account) / parts);
}

bool is_claimed(const ModelPlan& plan, size_t device) {
  return plan.placement.budgets[device] && cache_limit(plan.memory[device], plan.page_budgets) > 0;
}

/// Whether such a cache would push nothing off a device.
bool fits_devices(const ModelPlan& plan, std::span<const PageBudget> budgets) {
  for (size_t index = 0; index < plan.memory.size(); ++index) {
    if (!is_claimed(plan, index)) continue;
    const uint64_t room =
        less_or_zero(*plan.placement.budgets[index], plan.config.images.encoder_bytes);
    if (!leaves_room(room, plan.memory[index], reserved_pages(budgets))) return false;
  }
  return true;
}

bool has_claimed_cache(const ModelPlan& plan) {
  for (size_t index = 0; index < plan.memory.size(); ++index) {
    if (is_claimed(plan, index)) return true;
  }
  return false;
}

uint32_t longest_within(uint64_t room, const ModelPlan& plan, const ModelOptions& options,
                        uint32_t context) {
  const DeviceMemory host = host_memory(plan);
  for (; context > context_granule; context = (context - 1) / context_granule * context_granule) {
    const std::vector<PageBudget> budgets = budgets_for(plan, options, context);
    if (cache_limit(host, budgets) <= room &&
        (context <= plan.options.context || fits_devices(plan, budgets))) {
      break;
    }
  }
  return context;
}

}  // namespace

std::vector<PageBudget> budgets_for(const ModelPlan& plan, ModelOptions options, uint32_t context) {
  options.context = context;
  return budget_pages(plan.program.graph().page_groups(), resolve_options(options, 0));
}

uint32_t states_that_fit(const ModelPlan& plan, const MemoryShare& share) {
  const DeviceMemory host = host_memory(plan);
  uint64_t each = 0;
  for (size_t group = 0; group < plan.page_budgets.size(); ++group) {
    if (plan.page_budgets[group].retention.recurrent) each += host.page[group];
  }
  if (each == 0) return plan.options.cache_states;
  return static_cast<uint32_t>(std::clamp<uint64_t>(room_beside_others(plan, share) / 2 / each,
                                                    min_cache_states, plan.options.cache_states));
}

uint32_t context_that_fits(const ModelPlan& plan, const ModelOptions& options, uint32_t longest,
                           const MemoryShare& share) {
  const uint32_t alone = longest_within(room_alone(plan, share), plan, options, longest);
  const uint32_t fair =
      std::max(longest_within(room_beside_others(plan, share), plan, options, alone),
               std::min(alone, least_shared_context));
  const uint64_t loaded = share.account ? share.account->used(MemoryUse::models) : 0;
  if (loaded == 0) return fair;

  // It gives up at most half of that, to fit beside the models that are loaded.
  const uint64_t free = less_or_zero(room_in_budget(plan, *share.account), loaded);
  const uint32_t beside = longest_within(free, plan, options, fair);
  return beside >= std::max(fair / 2, least_shared_context) ? beside : fair;
}

uint32_t cache_tokens_that_fit(const ModelPlan& plan, ModelOptions options) {
  const uint32_t context = plan.options.context;
  if (!has_claimed_cache(plan) || cache_limit(host_memory(plan), plan.page_budgets) > 0) return 0;
  for (uint32_t contexts = most_device_contexts; contexts > 1; --contexts) {
    // Twice as much must fit, which leaves the other half to other models.
    options.cache_tokens = 2 * contexts * context;
    if (fits_devices(plan, budgets_for(plan, options, context))) return contexts * context;
  }
  return 0;
}

void allow_spare_cache(ModelPlan& plan, const ModelOptions& given, const MemoryAccount& account) {
  if (has_claimed_cache(plan)) return;
  // A budget that nobody chose is most of the machine, and other programs have a use for that too.
  const uint64_t most = account.is_strict() ? UINT64_MAX : account.budget() / 4;
  const uint64_t spare =
      std::min(most, less_or_zero(account.room_for_models(), reserved_bytes(plan)));
  const DeviceMemory host = host_memory(plan);
  for (size_t group = 0; group < plan.page_budgets.size(); ++group) {
    PageBudget& budget = plan.page_budgets[group];
    const bool is_set = (given.cache_tokens != 0 && !budget.retention.recurrent) ||
                        (given.cache_states != 0 && !budget.retention.keeps_all());
    if (is_set || host.page[group] == 0) continue;
    // Memory that a group has taken stays with it, so each has a part of its own.
    const uint64_t pages =
        spare / plan.page_budgets.size() / (host.page[group] + page_bookkeeping_bytes);
    budget.spare = static_cast<uint32_t>(std::min<uint64_t>(pages, max_cache_states));
  }
}

}  // namespace tenon
