// Fair turns among jobs: at the rows of a step, and at grammar work.
#pragma once

#include <chrono>
#include <list>

#include "core/engine/sequence_group.hpp"

namespace tenon {

/// Fills each group's `ready`. A sequence with a grammar is ready once its next token mask is, and
/// each group works on its masks for a time slice: together about half of `last_step`. The groups'
/// matchers share `memory` bytes.
void find_ready(std::list<SequenceGroup>& groups, std::chrono::nanoseconds last_step,
                uint64_t memory);

/// Gives rows to ready sequences: one to a decoding sequence of each group, and the rest group by
/// group, the highest response ratio first. So short work goes first, and long work never starves.
void assign_rows(std::list<SequenceGroup>& groups, const Model& model);

}  // namespace tenon
