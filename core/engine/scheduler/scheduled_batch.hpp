#pragma once

#include <chrono>
#include <vector>

#include "core/engine/requests/sequence.hpp"

namespace tenon {

/// What the scheduler has chosen for one step.
struct ScheduledBatch {
  std::vector<Sequence*> sequences;
  std::vector<Chunk> chunks;  ///< One for each sequence, with its pages allocated.

  /// What is left of the step's time for token masks. Verifying drafts may use it.
  std::chrono::nanoseconds spare_grammar_time{};
};

}  // namespace tenon
