#include "core/engine/scheduler/row_assignment.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "core/engine/scheduler/step_budget.hpp"

namespace tenon {
namespace {

bool is_decoding(const ScheduledSequence* entry) { return entry->sequence->is_decoding(); }

/// The longest unserved sorts first. The address only keeps the order of equals from step to step.
auto turn_of(const ScheduledSequence* entry) { return std::pair(entry->last_step, entry); }

RowDemand demand_of(const Sequence& sequence) {
  return {.position = sequence.computed(),
          .rows = sequence.pending(),
          .rows_without_output = sequence.pending_without_output(),
          .is_decode = sequence.is_decoding(),
          .images = sequence.images()};
}

/// A sequence that has never been contended gets long steps, which are the quickest way through a
/// prompt.
StepBudget budget_for(const std::list<SequenceGroup>& groups, const Model& model) {
  const SequenceGroup& first = groups.front();
  const bool is_alone = !first.was_contended && first.running.size() == 1;
  return {model, is_alone ? StepBudget::Use::alone : StepBudget::Use::shared};
}

struct Claim {
  SequenceGroup* group;
  uint64_t work;
};

/// By response ratio, and of equals the oldest first.
using Claims = std::multimap<double, Claim, std::greater<>>;

Claims rank_claims(std::list<SequenceGroup>& groups, const StepBudget& budget) {
  Claims claims;
  for (SequenceGroup& group : groups) {
    uint64_t work = 0;
    for (const ScheduledSequence* entry : group.ready) {
      if (entry->rows == 0) work += budget.cost(demand_of(*entry->sequence));
    }
    if (work == 0) continue;
    // A turn is one step, so beyond a couple of steps all work is equally long.
    const double length =
        std::min(static_cast<double>(work), 2.0 * static_cast<double>(budget.work_left()));
    claims.emplace((group.steps_skipped + 1) / length, Claim{&group, work});
  }
  return claims;
}

/// If there are more replies than a step has room for, the longest unserved go first. While other
/// work waits they leave it a quarter of the step, or a prompt would never get its row of logits.
void grant_decode_rows(std::list<SequenceGroup>& groups, StepBudget& budget, size_t outputs) {
  std::vector<ScheduledSequence*> due;
  bool has_prefill = false;
  for (const SequenceGroup& group : groups) {
    if (group.ready.empty()) continue;
    if (is_decoding(group.ready.front())) due.push_back(group.ready.front());
    has_prefill |= !is_decoding(group.ready.back());
  }
  std::ranges::sort(due, {}, turn_of);
  if (has_prefill) due.resize(std::min(due.size(), outputs * 3 / 4));
  for (ScheduledSequence* entry : due) entry->rows = budget.grant_free_row() ? 1 : 0;
}

}  // namespace

void list_ready(SequenceGroup& group) {
  group.ready.clear();
  for (ScheduledSequence& entry : group.running) {
    entry.rows = 0;
    if (is_decoding(&entry)) group.ready.push_back(&entry);
  }
  std::ranges::sort(group.ready, {}, turn_of);
  for (ScheduledSequence& entry : group.running) {
    if (!is_decoding(&entry)) group.ready.push_back(&entry);
  }
}

void assign_rows(std::list<SequenceGroup>& groups, const Model& model) {
  StepBudget budget = budget_for(groups, model);
  grant_decode_rows(groups, budget, model.step_outputs());

  // Once a job finishes its prefill in this step, only jobs that fit entirely may lengthen the
  // step.
  bool is_awaited = false;
  bool is_first = true;
  for (const auto& [response_ratio, claim] : rank_claims(groups, budget)) {
    const auto [group, work] = claim;
    ++group->steps_skipped;
    if (is_awaited && work > budget.work_left()) continue;
    bool is_served = true;
    bool has_prompt = false;
    for (ScheduledSequence* entry : group->ready) {
      if (entry->rows > 0) continue;
      const RowDemand demand = demand_of(*entry->sequence);
      entry->rows = budget.grant(demand);
      is_served &= entry->rows == demand.rows;
      has_prompt |= !demand.is_decode;
    }
    if (std::exchange(is_first, false) || is_served) group->steps_skipped = 0;
    is_awaited |= is_served && has_prompt;
  }
}

}  // namespace tenon
