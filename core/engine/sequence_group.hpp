#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "core/engine/sequence.hpp"

namespace tenon {

/// Sequences move between lists by splicing, so that preempting or retiring one never allocates.
using SequenceList = std::list<std::shared_ptr<Sequence>>;

/// The sequences of one job, such as the n choices of a request. Groups take turns at admission, in
/// a step's rows and in grammar work, so a job gains nothing by having many sequences.
struct SequenceGroup {
  uint64_t job = 0;
  SequenceList waiting;  ///< In the order that they will be admitted.
  SequenceList running;  ///< In the order that they were.

  uint64_t retry_at = 0;      ///< If it did not fit: the step from which admission tries again.
  uint32_t steps_passed = 0;  ///< How many have gone by since its last turn.
  bool had_company = false;   ///< Another job has wanted the model or its threads meanwhile.

  std::vector<Sequence*> ready;  ///< Those that could have rows in this step, the most due first.
  std::chrono::nanoseconds grammar_credit{};  ///< Negative after work that overran its time slice.
  bool is_grammar_bound = true;               ///< Its grammar work last needed more than its slice.
};

}  // namespace tenon
