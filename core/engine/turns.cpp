#include "core/engine/turns.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "core/engine/step_budget.hpp"

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

/// Enough for an ordinary mask, however quick the model's steps are.
constexpr std::chrono::milliseconds least_grammar_time{2};

/// Longer than any one token's grammar work, so that only a slow callback is forgiven.
constexpr std::chrono::milliseconds most_grammar_debt{500};

bool has_grammar(const SequenceGroup& group) {
  return std::ranges::any_of(group.running, &Sequence::has_grammar);
}

/// The longest unserved sorts first. The address only keeps the order of equals from step to step.
auto turn_of(const Sequence* sequence) { return std::pair(sequence->last_step, sequence); }

/// Decoding sequences rotate. Prompts follow in their order.
void list_by_turn(SequenceGroup& group) {
  group.ready.clear();
  for (const auto& sequence : group.running) {
    if (sequence->demand().is_decode) group.ready.push_back(sequence.get());
  }
  std::ranges::sort(group.ready, {}, turn_of);
  for (const auto& sequence : group.running) {
    if (!sequence->demand().is_decode) group.ready.push_back(sequence.get());
  }
}

/// Cuts `ready` at the first sequence that the group's credit does not reach. That one keeps its
/// unfinished mask, and may use all the group's memory for it.
void prepare_masks(SequenceGroup& group, uint64_t memory) {
  const Clock::time_point start = Clock::now();
  Clock::time_point deadline = start + group.grammar_credit;
  const auto is_ready = [&](Sequence* sequence) {
    if (!sequence->has_grammar()) return true;
    if (Clock::now() >= deadline) return false;
    const bool has_mask = sequence->prepare_mask(deadline);
    sequence->bound_grammar_memory(has_mask ? memory / group.running.size() : memory);
    deadline -= sequence->sampling_time;
    return has_mask;
  };
  const auto unready = std::ranges::find_if_not(group.ready, is_ready);
  group.is_grammar_bound = unready != group.ready.end();
  group.ready.erase(unready, group.ready.end());
  group.grammar_credit -= Clock::now() - start;
}

/// A sequence that has had no company gets long steps, which are the quickest way through a prompt.
StepBudget budget_for(const std::list<SequenceGroup>& groups, const Model& model) {
  const SequenceGroup& first = groups.front();
  const bool is_alone = !first.had_company && first.running.size() == 1;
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
    for (const Sequence* sequence : group.ready) {
      if (sequence->rows == 0) work += budget.cost(sequence->demand());
    }
    if (work == 0) continue;
    // A turn is one step, so beyond a couple of steps all work is equally long.
    const double length =
        std::min(static_cast<double>(work), 2.0 * static_cast<double>(budget.work_left()));
    claims.emplace((group.steps_passed + 1) / length, Claim{&group, work});
  }
  return claims;
}

/// If there are more replies than a step has room for, the longest unserved go first. While other
/// work waits they leave it a quarter of the step, or a prompt would never get its row of logits.
void grant_decode_rows(std::list<SequenceGroup>& groups, StepBudget& budget, size_t outputs) {
  std::vector<Sequence*> due;
  bool has_prefill = false;
  for (const SequenceGroup& group : groups) {
    if (group.ready.empty()) continue;
    if (group.ready.front()->demand().is_decode) due.push_back(group.ready.front());
    has_prefill |= !group.ready.back()->demand().is_decode;
  }
  std::ranges::sort(due, {}, turn_of);
  if (has_prefill) due.resize(std::min(due.size(), outputs * 3 / 4));
  for (Sequence* sequence : due) sequence->rows = budget.grant_free_row() ? 1 : 0;
}

}  // namespace

void find_ready(std::list<SequenceGroup>& groups, nanoseconds last_step, uint64_t memory) {
  int64_t with_grammar = 0;
  int64_t bound = 0;
  for (SequenceGroup& group : groups) {
    list_by_turn(group);
    if (!has_grammar(group)) continue;
    ++with_grammar;
    bound += group.is_grammar_bound ? 1 : 0;
  }
  // Half of the time and memory is shared equally. The oldest group that needs more gets the other
  // half, since with too little memory they would all keep losing the states that they had found.
  const nanoseconds half = std::max<nanoseconds>(last_step / 2, least_grammar_time) / 2;
  bool has_favoured = false;
  for (SequenceGroup& group : groups) {
    if (!has_grammar(group)) continue;
    const bool is_favoured = group.is_grammar_bound && !std::exchange(has_favoured, true);
    group.grammar_credit = std::clamp<nanoseconds>(group.grammar_credit, -most_grammar_debt, {}) +
                           half / std::max<int64_t>(bound, 1) +
                           (is_favoured || bound == 0 ? half : nanoseconds());
    prepare_masks(group, memory / 2 / with_grammar + (is_favoured ? memory / 2 : 0));
  }
}

void assign_rows(std::list<SequenceGroup>& groups, const Model& model) {
  StepBudget budget = budget_for(groups, model);
  grant_decode_rows(groups, budget, model.step_outputs());

  // A job that completes its prompts waits for this step, so only whole jobs may lengthen it.
  bool is_awaited = false;
  bool is_first = true;
  for (const auto& [response_ratio, claim] : rank_claims(groups, budget)) {
    const auto [group, work] = claim;
    ++group->steps_passed;
    if (is_awaited && work > budget.work_left()) continue;
    bool is_served = true;
    bool has_prompt = false;
    for (Sequence* sequence : group->ready) {
      if (sequence->rows > 0) continue;
      const RowDemand demand = sequence->demand();
      sequence->rows = budget.grant(demand);
      is_served &= sequence->rows == demand.rows;
      has_prompt |= !demand.is_decode;
    }
    if (std::exchange(is_first, false) || is_served) group->steps_passed = 0;
    is_awaited |= is_served && has_prompt;
  }
}

}  // namespace tenon
