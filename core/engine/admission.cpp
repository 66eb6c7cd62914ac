// The part of the scheduler that decides which sequences run.

#include <algorithm>
#include <map>
#include <utility>

#include "core/engine/scheduler.hpp"

namespace tenon {
namespace {

/// Trying a sequence walks its prompt, so a job that did not fit rests until another sequence ends,
/// or for this many steps.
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
      if (!wants_more(*group) || waits_for_leader(*group->waiting.front())) continue;
      const bool is_first_in_line = group->running.empty() && !has_blocked;
      const bool is_resting = !is_first_in_line && stats_.steps < group->retry_at;
      if (!is_resting && admit_next(*group, is_first_in_line)) {
        next_round.push_back(group);
        continue;
      }
      has_blocked |= group->running.empty();
      if (!is_resting) group->retry_at = stats_.steps + retry_steps;
    }
    round = std::move(next_round);
  }
}

/// A job with a step's worth of prefill under way would only hold more pages idle.
bool Scheduler::wants_more(const SequenceGroup& group) const {
  uint64_t rows = 0;
  for (const auto& sequence : group.running) rows += sequence->pending();
  return !group.waiting.empty() && rows < model_.options().step_rows;
}

/// Whether a running prompt is about to compute pages that `sequence` could then share. If so, the
/// leader is asked to leave its windows and states where the two part.
bool Scheduler::waits_for_leader(Sequence& sequence) {
  if (const auto leader = sequence.leader_.lock();
      leader && leader->is_running_ && leader->table_.full < sequence.leader_pages_) {
    return true;
  }
  const std::span<const TokenId> wanted = sequence.reusable_tokens();
  for (Sequence* leader : running_) {
    PageTable& table = leader->table_;
    const size_t most = std::min(table.pages_in_common_scope(sequence.table_),
                                 std::min(wanted.size(), leader->tokens_.size()) / page_tokens);
    if (most <= table.full) continue;
    const auto end = std::ranges::mismatch(wanted.first(most * page_tokens), leader->tokens_).in1;
    const size_t common = static_cast<size_t>(end - wanted.begin()) / page_tokens;
    if (common <= table.full) continue;
    if (table.branch <= table.full) table.branch = common;
    sequence.leader_ = leader->weak_from_this();
    sequence.leader_pages_ = common;
    return true;
  }
  return false;
}

/// Preempts others only if that is sure to make room.
bool Scheduler::admit_next(SequenceGroup& group, bool is_first_in_line) {
  Sequence& sequence = *group.waiting.front();
  std::vector<Seat> victims = find_victims(group, is_first_in_line);
  if (victims.empty() && running_.size() >= model_.options().max_sequences) return false;

  sequence.computed_ = pages_.reuse_prefix(sequence.table_, sequence.reusable_tokens());
  if (!would_fit(sequence, {}) && would_fit(sequence, victims)) {
    for (auto victim = victims.begin(); victim != victims.end() && !would_fit(sequence, {});) {
      preempt(*victim++);
    }
  }
  if (!would_fit(sequence, {}) || !pages_.extend(sequence.table_, sequence.tokens_.size())) {
    pages_.release(sequence.table_);
    if (running_.empty()) refuse_for_memory(sequence);
    return false;
  }
  group.running.splice(group.running.end(), group.waiting, group.waiting.begin());
  running_.push_back(&sequence);
  sequence.is_running_ = true;
  if (!std::exchange(sequence.started_, true)) start(sequence);
  return true;
}

/// What a job may preempt, in order: the sequences by which another exceeds a fair share, and for
/// the job that is first in line, those that overtook it. That bounds the time it is overtaken for.
std::vector<Scheduler::Seat> Scheduler::find_victims(const SequenceGroup& claimant,
                                                     bool is_first_in_line) {
  const size_t share = claimant.running.size() + 1;
  std::multimap<size_t, Seat, std::greater<>> ranked;
  bool is_younger = false;
  for (SequenceGroup& group : groups_) {
    size_t rank = 0;
    for (auto place = group.running.begin(); place != group.running.end(); ++place) {
      if (++rank > share || (is_younger && is_first_in_line)) {
        ranked.emplace_hint(ranked.lower_bound(rank), rank, Seat{&group, place});  // Newest first.
      }
    }
    is_younger |= &group == &claimant;
  }
  std::vector<Seat> victims;
  victims.reserve(ranked.size());
  for (const auto& [rank, seat] : ranked) victims.push_back(seat);
  return victims;
}

bool Scheduler::would_fit(const Sequence& sequence, std::span<const Seat> victims) {
  if (running_.size() - victims.size() >= model_.options().max_sequences) return false;
  std::vector<const PageTable*> leaving;
  for (const Seat& victim : victims) leaving.push_back(&(*victim.place)->table_);
  if (!pages_.could_extend(sequence.table_, sequence.tokens_.size(), leaving)) return false;

  // Windows and states get their pages step by step. So that a new sequence is not preempted
  // halfway through its prompt, it counts on the most that each could need.
  const std::span<const PageBudget> budgets = model_.page_budgets();
  for (size_t group = 0; group < budgets.size(); ++group) {
    if (budgets[group].retention.keeps_all()) continue;
    const auto peak = [&](const Sequence& one) {
      return budgets[group].peak(one.tokens_.size(),
                                 std::min(one.pending(), model_.largest_chunk()));
    };
    size_t pages = peak(sequence);
    for (const Sequence* other : running_) pages += peak(*other);
    for (const Seat& victim : victims) pages -= peak(**victim.place);
    if (!pages_.can_hold(group, pages)) return false;
  }
  return true;
}

void Scheduler::start(Sequence& sequence) {
  pages_.count_resume(sequence.table_);
  sequence.outcome_.cached_tokens = sequence.computed_;
  stats_.prompt_tokens += sequence.outcome_.prompt_tokens;
  stats_.cached_tokens += sequence.computed_;
  if (sequence.request_.on_start) sequence.request_.on_start();
}

}  // namespace tenon
