// Shares the time for grammar masks among jobs. They are computed on the engine's thread.
#pragma once

#include <chrono>
#include <list>

#include "core/engine/scheduler/sequence_group.hpp"

namespace tenon {

/// Computes token masks, and takes each sequence whose mask is not ready off its group's `ready`.
/// All groups together get half of `last_step`, and a millisecond for each. Their matchers share
/// `memory` bytes. Returns the time that is left.
std::chrono::nanoseconds prepare_masks(std::list<SequenceGroup>& groups,
                                       std::chrono::nanoseconds last_step, uint64_t memory);

}  // namespace tenon
