#include "core/text/grammar/matcher.hpp"

#include <algorithm>
#include <functional>
#include <unordered_set>
#include <utility>

namespace tenon::grammar {
namespace {

using Kind = Grammar::Kind;

constexpr size_t most_kept_states = 4096;
constexpr size_t work_of_state = 512;

}  // namespace

Matcher::Matcher(const Grammar& grammar, Rule root, Audience audience)
    : stacks_(grammar, audience) {
  forget_states();
  if (const auto stack = stacks_.start(root)) start_ = state_of({*stack});
}

void Matcher::forget_states() {
  states_ = std::vector<Readings>(1);
  known_.clear();
  table_ = std::vector<State>(256, dead);
  state_bytes_ = 0;
}

/// Opens the rules on top of some stacks, until each is about to read a byte.
Matcher::Readings Matcher::expand(const std::vector<Stack>& stacks) {
  std::vector<Stack> work = stacks;
  Readings readings;
  std::unordered_set<Stack> seen;
  std::vector<Stack> after_cuts;
  bool is_hard_cut = false;
  while (!work.empty()) {
    const Stack stack = work.back();
    work.pop_back();
    if (!seen.insert(stack).second) continue;
    const Grammar::Node& node = stacks_.top(stack);
    if (node.kind == Kind::ban) return expand(with_survivors({}, stacks, false));
    if (node.takes_plain) {
      const auto room = static_cast<uint32_t>(node.counts.max - stacks_.progress(stack));
      readings.plain_room = std::max(readings.plain_room, room);
    }
    if (stack == Stacks::empty) {
      readings.is_complete = true;
    } else if (stacks_.awaits_byte(stack)) {
      readings.stacks.push_back(stack);
    } else {
      is_hard_cut |= stacks_.rule(stack) == Grammar::hard_cut;
      stacks_.expand(stack, node.kind == Kind::cut ? after_cuts : work);
    }
  }
  if (after_cuts.empty()) return readings;
  return expand(with_survivors(std::move(after_cuts), stacks, is_hard_cut));
}

std::vector<Stack> Matcher::with_survivors(std::vector<Stack> after_cuts,
                                           const std::vector<Stack>& rivals, bool is_hard) const {
  for (const Stack stack : rivals) {
    if (stacks_.survives_cut(stack, is_hard)) after_cuts.push_back(stack);
  }
  return after_cuts;
}

Matcher::State Matcher::next(State state, std::string_view bytes) {
  for (const char byte : bytes) state = next(state, static_cast<uint8_t>(byte));
  return state;
}

Matcher::State Matcher::explore(State state, uint8_t byte) {
  stacks_.spend(states_[state].stacks.size());
  std::vector<Stack> after;
  for (const Stack stack : states_[state].stacks) {
    if (const auto moved = stacks_.read(stack, byte)) after.push_back(*moved);
  }
  const State target = after.empty() ? dead : state_of(std::move(after));
  return table_[size_t{state} * 256 + byte] = target;
}

Matcher::State Matcher::state_of(std::vector<Stack> stacks) {
  std::ranges::sort(stacks);
  stacks.erase(std::ranges::unique(stacks).begin(), stacks.end());
  prune(stacks);
  if (const auto found = known_.find(stacks); found != known_.end()) return found->second;
  const State state = add_state(expand(stacks));
  known_.emplace(std::move(stacks), state);
  return state;
}

/// Keeps those that have read the most members.
void Matcher::prune(std::vector<Stack>& stacks) {
  if (stacks.size() <= Stacks::beam_width) return;
  std::vector<std::pair<size_t, Stack>> counted;
  counted.reserve(stacks.size());
  for (const Stack stack : stacks) {
    if (const size_t count = stacks_.count_members(stack); count > 0)
      counted.emplace_back(count, stack);
  }
  std::ranges::sort(counted, std::greater());
  std::vector<Stack> ranked(counted.size());
  std::ranges::transform(counted, ranked.begin(), &std::pair<size_t, Stack>::second);
  const std::unordered_set<Stack> dropped = stacks_.outside_beam(ranked);
  std::erase_if(stacks, [&](Stack stack) { return dropped.contains(stack); });
}

Matcher::State Matcher::add_state(Readings readings) {
  if (readings.stacks.empty() && !readings.is_complete) return dead;
  stacks_.spend(work_of_state);
  // Its row of the table, which may be half empty, and its stacks, which `known_` has too.
  state_bytes_ += 2 * (256 * sizeof(State) + readings.stacks.size() * sizeof(Stack));
  states_.push_back(std::move(readings));
  table_.resize(states_.size() * 256, unknown);
  return static_cast<State>(states_.size() - 1);
}

bool Matcher::move_to(State state) {
  start_ = state;
  stacks_.start_token();
  if (states_.size() <= most_kept_states && !stacks_.is_crowded()) return false;
  trim();
  return true;
}

void Matcher::trim() {
  stacks_.start_token();
  Readings readings = std::move(states_[start_]);
  stacks_.keep_only(readings.stacks);
  forget_states();
  start_ = add_state(std::move(readings));
}

}  // namespace tenon::grammar
