// Fits the context and the cache, where the user left them unset, to the memory.
#pragma once

#include "core/engine/model/model_plan.hpp"

namespace tenon {

/// The budgets that `plan` would have under other options.
std::vector<PageBudget> budgets_for(const ModelPlan& plan, ModelOptions options, uint32_t context);

/// Fewer recurrent states than usual, if those would take over half of the cache's room.
uint32_t states_that_fit(const ModelPlan& plan, const MemoryShare& share);

/// The longest context up to `longest` that suits the plan's placement and the model's share.
uint32_t context_that_fits(const ModelPlan& plan, const ModelOptions& options, uint32_t longest,
                           const MemoryShare& share);

/// Several contexts, if the cache is on devices that have room for them. A device's cache is
/// claimed at load, and cannot borrow later.
uint32_t cache_tokens_that_fit(const ModelPlan& plan, ModelOptions options);

/// Lets each group whose size was left unset borrow spare memory of the host.
void allow_spare_cache(ModelPlan& plan, const ModelOptions& given, const MemoryAccount& account);

}  // namespace tenon
