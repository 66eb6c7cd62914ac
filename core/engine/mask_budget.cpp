#include "core/engine/mask_budget.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

/// Enough for an ordinary mask, however quick the model's steps are.
constexpr nanoseconds least_slice = std::chrono::milliseconds(1);

bool has_grammar(const ScheduledSequence* entry) { return entry->sequence->has_grammar(); }

bool is_cheap(const GrammarHistory& history) {
  return history.cost && *history.cost <= least_slice;
}

double response_ratio(const GrammarHistory& history) {
  const nanoseconds cost = std::max(history.cost.value_or(least_slice), nanoseconds(1));
  return (history.steps_skipped + 1.0) / static_cast<double>(cost.count());
}

/// Works on the group's masks in order, and returns the time that this costs the step, sampling
/// included. The first mask that the slice does not reach stays unfinished, and may use all the
/// group's memory.
nanoseconds take_turn(SequenceGroup& group, nanoseconds slice, uint64_t memory) {
  const Clock::time_point start = Clock::now();
  nanoseconds sampling{};
  const auto spent = [&] { return Clock::now() - start + sampling; };
  bool is_first = true;
  const auto is_ready = [&](const ScheduledSequence* entry) {
    Sequence& sequence = *entry->sequence;
    if (!sequence.has_grammar()) return true;
    if (!std::exchange(is_first, false) && spent() >= slice) return false;
    const bool has_mask = sequence.prepare_mask(start + slice - sampling);
    sequence.bound_grammar_memory(has_mask ? memory / group.running.size() : memory);
    if (has_mask) sampling += sequence.consume_time();
    return has_mask;
  };
  const auto unready = std::ranges::find_if_not(group.ready, is_ready);
  group.grammar = {.cost = spent(), .is_behind = unready != group.ready.end()};
  group.ready.erase(unready, group.ready.end());
  return *group.grammar.cost;
}

void pass_turn(SequenceGroup& group) {
  ++group.grammar.steps_skipped;
  std::erase_if(group.ready, has_grammar);
}

}  // namespace

nanoseconds prepare_masks(std::list<SequenceGroup>& groups, nanoseconds last_step,
                          uint64_t memory) {
  // Half of the time and memory is shared equally. The oldest group that is behind gets the other
  // half, since with too little memory they would all keep losing the states that they had found.
  SequenceGroup* favoured = nullptr;
  std::multimap<double, SequenceGroup*, std::greater<>> others;
  for (SequenceGroup& group : groups) {
    if (std::ranges::none_of(group.ready, has_grammar)) continue;
    if (favoured == nullptr && group.grammar.is_behind) {
      favoured = &group;
    } else {
      others.emplace(response_ratio(group.grammar), &group);
    }
  }
  const int64_t count = std::ssize(others) + (favoured != nullptr ? 1 : 0);
  if (count == 0) return {};
  const uint64_t memory_share = memory / 2 / count;
  const nanoseconds budget = last_step / 2 + count * least_slice;
  const nanoseconds reserved = favoured != nullptr ? budget / 2 : nanoseconds();

  // A turn can overrun its slice by the work of one token. Once the time is spent, only the groups
  // that are known to be cheap still get a turn, so that the overruns of many do not add up.
  nanoseconds left = budget - reserved;
  int64_t waiting = std::ssize(others);
  for (const auto& [ratio, group] : others) {
    const nanoseconds slice = std::max(left / waiting--, least_slice);
    if (left > nanoseconds() || is_cheap(group->grammar)) {
      left -= take_turn(*group, slice, memory_share);
    } else {
      pass_turn(*group);
    }
  }
  left = std::max(left, nanoseconds()) + reserved;
  if (favoured != nullptr) left -= take_turn(*favoured, left, memory_share + memory / 2);
  return std::max(left, nanoseconds());
}

}  // namespace tenon
