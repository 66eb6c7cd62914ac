#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "core/text/grammar/stacks.hpp"

namespace tenon::grammar {

/// A grammar as a deterministic automaton, built only as far as it is used. A state is every way to
/// read the text so far, each a stack of rules with their counters.
class Matcher {
 public:
  using State = uint32_t;
  static constexpr State dead = 0;

  /// The grammar must be finished, and outlive this.
  Matcher(const Grammar& grammar, Rule root, Audience audience = audience::steering);

  State start() const { return start_; }

  /// Fails if the grammar is so ambiguous that following it would hold up other requests.
  State next(State state, uint8_t byte) {
    const State known = table_[size_t{state} * 256 + byte];
    return known != unknown ? known : explore(state, byte);
  }
  State next(State state, std::string_view bytes);

  bool is_complete(State state) const { return states_[state].is_complete; }

  /// Any plain token of up to this many characters can follow.
  uint32_t plain_room(State state) const { return states_[state].plain_room; }

  /// Makes `state` the start, and grants new work. Returns true if it also forgot every other state
  /// to bound its memory, which renumbers them.
  bool move_to(State state);

  /// Forgets every state but the start, which is renumbered, and grants new work.
  void trim();

  size_t work() const { return stacks_.work(); }  ///< Since it was last granted.
  size_t bytes() const { return state_bytes_ + stacks_.bytes(); }

 private:
  static constexpr State unknown = UINT32_MAX;

  struct Readings {
    std::vector<Stack> stacks;  ///< Each has bytes or a literal on top.
    bool is_complete = false;
    uint32_t plain_room = 0;
  };

  void forget_states();
  Readings expand(const std::vector<Stack>& stacks);
  std::vector<Stack> with_survivors(std::vector<Stack> after_cuts, const std::vector<Stack>& rivals,
                                    bool is_hard) const;
  State explore(State state, uint8_t byte);
  State state_of(std::vector<Stack> stacks);
  void prune(std::vector<Stack>& stacks);
  State add_state(Readings readings);

  Stacks stacks_;
  std::vector<Readings> states_;
  std::map<std::vector<Stack>, State> known_;  ///< By their stacks before expansion.
  std::vector<State> table_;                   ///< [state, byte]
  size_t state_bytes_ = 0;                     ///< Of those three.
  State start_ = dead;
};

}  // namespace tenon::grammar
