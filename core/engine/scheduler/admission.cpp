// The part of the scheduler that decides which sequences run.

#include <algorithm>
#include <map>
#include <utility>

#include "core/engine/scheduler/scheduler.hpp"

namespace tenon {
namespace {

/// Trying a sequence walks its prompt, so a job that did not fit backs off until another sequence
/// ends, or for this many steps.
constexpr uint64_t retry_steps = 16;

}  // namespace

/// Round robin: in each round, each job in its order of arrival starts one more sequence. A job
/// that fits overtakes one that does not.
void Scheduler::admit() {
  std::vector<SequenceGroup*> round;
  for (SequenceGroup& group : groups_) {
    if (!group.waiting.empty()) round.push_back(&group);
  }
  bool has_blocked = false;
  while (!round.empty()) {
    std::vector<SequenceGroup*> next_round;
    for (SequenceGroup* group : round) {
      if (!wants_more(*group) || waits_for_shared_prefix(*group->waiting.front().sequence))
        continue;
      const bool is_first_in_line = group->running.empty() && !has_blocked;
      const bool is_backing_off = !is_first_in_line && stats_.steps < group->retry_at;
      if (!is_backing_off && admit_next(*group, is_first_in_line)) {
        next_round.push_back(group);
        continue;
      }
      has_blocked |= group->running.empty();
      if (!is_backing_off) group->retry_at = stats_.steps + retry_steps;
    }
    round = std::move(next_round);
  }
}

/// A job with a step's worth of prefill under way would only hold more pages idle.
bool Scheduler::wants_more(const SequenceGroup& group) const {
  uint64_t rows = 0;
  for (const ScheduledSequence& entry : group.running) rows += entry.sequence->pending();
  return !group.waiting.empty() && rows < model_.options().step_rows;
}

/// Whether a running prompt is about to compute pages that `sequence` could then share.
bool Scheduler::waits_for_shared_prefix(Sequence& sequence) {
  const std::span wanted = sequence.page_table().hashes.of(sequence.reusable_tokens());
  return std::ranges::any_of(running_, [&](Sequence* leader) {
    return leader->page_table().promise_prefix(leader->tokens(), wanted);
  });
}

/// Preempts others only if that is sure to make room.
bool Scheduler::admit_next(SequenceGroup& group, bool is_first_in_line) {
  Sequence& sequence = *group.waiting.front().sequence;
  std::vector<RunningRef> victims = find_victims(group, is_first_in_line);
  if (victims.empty() && running_.size() >= model_.options().max_sequences) return false;

  sequence.set_computed(cache_.reuse_prefix(sequence.page_table(), sequence.reusable_tokens()));
  if (!would_fit(sequence, {}) && would_fit(sequence, victims)) {
    for (auto victim = victims.begin(); victim != victims.end() && !would_fit(sequence, {});) {
      preempt(*victim++);
    }
  }
  if (!would_fit(sequence, {}) ||
      !cache_.allocate(sequence.page_table(), sequence.tokens().size())) {
    cache_.release(sequence.page_table());
    if (running_.empty()) sequence.fail_for_memory();
    return false;
  }
  group.running.splice(group.running.end(), group.waiting, group.waiting.begin());
  running_.push_back(&sequence);
  if (!sequence.has_started()) {
    cache_.count_resume(sequence.page_table());
    stats_.prompt_tokens += sequence.prompt().size();
    stats_.cached_tokens += sequence.computed();
    sequence.start();
  }
  return true;
}

/// What a job may preempt, in order: the sequences by which another exceeds a fair share, and for
/// the job that is first in line, those that overtook it. That bounds the time it is overtaken for.
std::vector<Scheduler::RunningRef> Scheduler::find_victims(const SequenceGroup& claimant,
                                                           bool is_first_in_line) {
  const size_t share = claimant.running.size() + 1;
  std::multimap<size_t, RunningRef, std::greater<>> ranked;
  bool is_younger = false;
  for (SequenceGroup& group : groups_) {
    size_t rank = 0;
    for (auto entry = group.running.begin(); entry != group.running.end(); ++entry) {
      if (++rank > share || (is_younger && is_first_in_line)) {
        ranked.emplace_hint(ranked.lower_bound(rank), rank,
                            RunningRef{&group, entry});  // Newest first.
      }
    }
    is_younger |= &group == &claimant;
  }
  std::vector<RunningRef> victims;
  victims.reserve(ranked.size());
  for (const auto& [rank, victim] : ranked) victims.push_back(victim);
  return victims;
}

bool Scheduler::would_fit(const Sequence& sequence, std::span<const RunningRef> victims) {
  if (running_.size() - victims.size() >= model_.options().max_sequences) return false;
  std::vector<const PageTable*> leaving;
  for (const RunningRef& victim : victims) leaving.push_back(&victim.sequence().page_table());
  if (!cache_.could_allocate(sequence.page_table(), sequence.tokens().size(), leaving))
    return false;

  // Sliding-window and recurrent layers get their pages step by step. So that a new sequence is not
  // preempted halfway through its prompt, it counts on the most that each could need.
  const std::span<const PageBudget> budgets = model_.page_budgets();
  for (size_t group = 0; group < budgets.size(); ++group) {
    if (budgets[group].retention.keeps_all()) continue;
    const auto peak = [&](const Sequence& one) {
      return budgets[group].peak(one.tokens().size(),
                                 std::min(one.pending(), model_.largest_chunk()));
    };
    size_t pages = peak(sequence);
    for (const Sequence* other : running_) pages += peak(*other);
    for (const RunningRef& victim : victims) pages -= peak(victim.sequence());
    if (!cache_.can_hold(group, pages)) return false;
  }
  return true;
}

}  // namespace tenon
