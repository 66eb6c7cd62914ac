#include "core/engine/turns.hpp"

#include <algorithm>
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

/// Decoding sequences rotate, the longest unserved first. Prompts follow in their order.
void list_by_turn(SequenceGroup& group) {
  group.ready.clear();
  for (const auto& sequence : group.running) group.ready.push_back(sequence.get());
  std::ranges::stable_sort(group.ready, {}, [](const Sequence* sequence) {
    return sequence->demand().is_decode ? sequence->last_step : UINT64_MAX;
  });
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
  double response_ratio;
};

std::vector<Claim> rank_claims(std::list<SequenceGroup>& groups, const StepBudget& budget) {
  std::vector<Claim> claims;
  for (SequenceGroup& group : groups) {
    uint64_t work = 0;
    for (const Sequence* sequence : group.ready) {
      if (sequence->rows == 0) work += budget.cost(sequence->demand());
    }
    if (work == 0) continue;
    // A turn is one step, so beyond a couple of steps all work is equally long.
    const double length = std::min<double>(work, 2.0 * static_cast<double>(budget.work_left()));
    claims.push_back({&group, work, (group.steps_passed + 1) / length});
  }
  std::ranges::stable_sort(claims, std::greater(), &Claim::response_ratio);
  return claims;
}

/// If there are more replies than rows of logits, the longest unserved go first.
void grant_decode_rows(std::list<SequenceGroup>& groups, StepBudget& budget) {
  std::vector<Sequence*> due;
  for (const SequenceGroup& group : groups) {
    if (!group.ready.empty() && group.ready[0]->demand().is_decode) due.push_back(group.ready[0]);
  }
  std::ranges::stable_sort(due, {}, &Sequence::last_step);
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
  const nanoseconds slice =
      std::max<nanoseconds>(last_step / 2, least_grammar_time) / std::max<int64_t>(bound, 1);
  for (SequenceGroup& group : groups) {
    if (!has_grammar(group)) continue;
    group.grammar_credit =
        std::clamp<nanoseconds>(group.grammar_credit, -most_grammar_debt, {}) + slice;
    prepare_masks(group, memory / with_grammar);
  }
}

void assign_rows(std::list<SequenceGroup>& groups, const Model& model) {
  StepBudget budget = budget_for(groups, model);
  grant_decode_rows(groups, budget);

  // A job that completes its prompts waits for this step, so only whole jobs may lengthen it.
  bool is_awaited = false;
  bool is_first = true;
  for (const auto& [group, work, response_ratio] : rank_claims(groups, budget)) {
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
