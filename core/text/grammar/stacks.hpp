#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/text/grammar/grammar.hpp"

namespace tenon::grammar {

using Stack = uint32_t;

/// The stacks of a pushdown automaton that follows a grammar. Equal stacks have one number.
class Stacks {
 public:
  static constexpr Stack empty = 0;
  static constexpr size_t beam_width = 8;

  /// The grammar must be finished, and outlive this.
  Stacks(const Grammar& grammar, Audience audience) : grammar_(&grammar), audience_(audience) {}

  /// The stack that matches `rule`, unless nothing does.
  std::optional<Stack> start(Rule rule);

  Rule rule(Stack stack) const { return frames_[stack].rule; }
  const Grammar::Node& top(Stack stack) const { return (*grammar_)[rule(stack)]; }
  uint64_t progress(Stack stack) const { return frames_[stack].progress; }

  /// Whether the next step is to read a byte, and not to expand.
  bool awaits_byte(Stack stack) const;
  std::optional<Stack> read(Stack stack, uint8_t byte);

  /// Appends the stacks that follow without a byte, the preferred first: a choice's first option,
  /// and a repeat's end. It steps over a cut, a mark or a score; acting on them is the caller's
  /// job.
  void expand(Stack stack, std::vector<Stack>& next);

  bool is_shielded(Stack stack) const { return is_inside(stack, Grammar::shield_end); }

  /// Whether this reading goes on when a rival gets to a cut or a ban.
  bool survives_cut(Stack stack, bool is_hard) const;

  /// Whether the innermost list of members still lacks a required one.
  bool lacks_member(Stack stack) const;

  /// How many members it has read, over all of its lists whose order is free.
  size_t count_members(Stack stack) const;

  /// Beam pruning. A raw string can take in the members behind it, so n of them have 2^n readings.
  /// Of stacks that differ only in which members they have read, this returns all but the first
  /// `beam_width`. One that has read fewer can do more only if the text repeats a key.
  std::unordered_set<Stack> outside_beam(std::span<const Stack> best_first);

  /// Fails if one token's work would hold up other requests. The unit is about 10 ns.
  void spend(size_t work);
  void start_token() { work_ = 0; }
  size_t work() const { return work_; }

  size_t size() const { return frames_.size(); }
  size_t bytes() const;
  bool is_crowded() const;

  /// Forgets all other stacks, and renumbers these.
  void keep_only(std::span<Stack> kept);

 private:
  struct Frame {
    Rule rule;
    Stack below;
    uint64_t progress;  ///< A literal's offset, a sequence's index, a repeat's count.

    bool operator==(const Frame&) const = default;
  };
  struct FrameHash {
    size_t operator()(const Frame& frame) const;
  };

  class MemberProgress;

  bool is_inside(Stack stack, Rule end) const;
  bool holds_member_bits(Stack stack) const;
  Stack push(Rule rule, Stack below, uint64_t progress = 0);
  void enter(Rule rule, Stack below, std::vector<Stack>& next);
  void expand_sequence(const Frame& frame, std::vector<Stack>& next);
  void expand_repeat(const Frame& frame, std::vector<Stack>& next);
  void expand_members(const Frame& frame, std::vector<Stack>& next);

  const Grammar* grammar_;
  Audience audience_;
  std::vector<Frame> frames_ = std::vector<Frame>(1);  ///< By stack: its top.
  std::unordered_map<Frame, Stack, FrameHash> numbers_;
  size_t work_ = 0;
  size_t kept_ = 0;  ///< The frames that `keep_only` last left.
};

}  // namespace tenon::grammar
