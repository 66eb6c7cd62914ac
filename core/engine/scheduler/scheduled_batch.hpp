#pragma once

#include <vector>

#include "core/engine/requests/sequence.hpp"

namespace tenon {

/// What the scheduler has chosen for one step.
struct ScheduledBatch {
  std::vector<Sequence*> sequences;
  std::vector<Chunk> chunks;  ///< One for each sequence, with its pages allocated.
};

}  // namespace tenon
