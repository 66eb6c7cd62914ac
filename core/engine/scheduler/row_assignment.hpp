// Shares a step's token budget fairly among jobs, which mixes decode rows with chunked prefill.
#pragma once

#include <list>

#include "core/engine/scheduler/sequence_group.hpp"

namespace tenon {

/// Lists all running sequences as `ready`, with no rows: the decoding ones, the longest unserved
/// first, and then those in prefill.
void list_ready(SequenceGroup& group);

/// Gives rows to ready sequences: one to a decoding sequence of each group, and the rest group by
/// group, the highest response ratio first. So short work goes first, and long work never starves.
void assign_rows(std::list<SequenceGroup>& groups, const Model& model);

}  // namespace tenon
