// What a planned model takes of the host's memory, and whether there is that much.
#pragma once

#include "core/engine/model/model_plan.hpp"
#include "core/support/system_memory.hpp"

namespace tenon {

/// The sum over the devices that compute in the host's memory.
DeviceMemory host_memory(const ModelPlan& plan);

/// The system's, unless the options set a limit.
SystemMemory memory_for(const ModelOptions& options);

/// What it takes of the host's memory whatever its cache: weights, scratch, logits and tokenizer.
uint64_t fixed_bytes(const ModelPlan& plan);

/// That and its reserved cache: what it takes in the memory account.
uint64_t reserved_bytes(const ModelPlan& plan);

/// Fails, with the figures and the ways out, if the weights will not fit in the memory that is free
/// now. Warns if the cache could outgrow it.
void check_memory(const ModelPlan& plan, const Log& log);

/// The host's memory that generating takes once the cache is full. Scoring a prompt takes more, for
/// a whole step of logits.
uint64_t likely_host_peak(const ModelPlan& plan);

/// The bytes of a device's reserved cache.
uint64_t cache_limit(const DeviceMemory& memory, std::span<const PageBudget> budgets);

}  // namespace tenon
