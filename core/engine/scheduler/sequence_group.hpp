#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "core/engine/requests/sequence.hpp"

namespace tenon {

struct ScheduledSequence {
  std::shared_ptr<Sequence> sequence;
  uint32_t rows = 0;       ///< In this step, without a draft.
  uint64_t last_step = 0;  ///< The last in which it had rows.
};

/// Sequences move between lists by splicing, so that preempting or retiring one never allocates.
using SequenceList = std::list<ScheduledSequence>;

/// What a job's grammars needed in their last turn.
struct GrammarHistory {
  std::optional<std::chrono::nanoseconds> cost;  ///< Nothing before the first.
  uint32_t steps_skipped = 0;
  bool is_behind = true;  ///< A mask was left unfinished.
};

/// The sequences of one job, such as the n choices of a request. Groups take turns at admission, in
/// a step's rows and in grammar work, so a job gains nothing by having many sequences.
struct SequenceGroup {
  uint64_t job = 0;
  SequenceList waiting;  ///< In the order that they will be admitted.
  SequenceList running;  ///< In the order that they were admitted.

  uint64_t retry_at = 0;       ///< If it did not fit: the step from which admission tries again.
  uint32_t steps_skipped = 0;  ///< Since its last turn at a step's rows.
  bool was_contended = false;  ///< Another job has wanted the model or its threads.
  GrammarHistory grammar;

  /// The running sequences that could have rows in this step, the most due first.
  std::vector<ScheduledSequence*> ready;
};

}  // namespace tenon
