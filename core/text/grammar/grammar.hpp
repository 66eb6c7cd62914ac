#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/support/memory_account.hpp"

namespace tenon::grammar {

using Rule = uint32_t;
using ByteSet = std::bitset<256>;

inline constexpr uint32_t unbounded = UINT32_MAX;
inline constexpr size_t max_rules = 500'000;

struct Counts {
  uint32_t min = 0;
  uint32_t max = unbounded;
};

/// Who follows a grammar, as a bit each. Gates give them different languages.
using Audience = uint8_t;
namespace audience {
/// The matcher that steers a model towards the usual ways to write a value.
inline constexpr Audience steering = 1;
/// The matcher that accepts unusual texts too, for tokens that the model is sure of.
inline constexpr Audience accepting = 2;
/// The matcher that accepts every valid text, even one that looks like a mistake, for tokens that
/// the model is certain of. It passes every gate that `accepting` does.
inline constexpr Audience exhaustive = 4;
inline constexpr Audience parser = 8;
}  // namespace audience

/// Where a mark stands in a parsed text. Its label holds up to the next mark.
struct Mark {
  Rule rule;
  uint32_t position;
  uint8_t label;

  bool operator==(const Mark&) const = default;
};

/// One way to parse the text so far.
struct Reading {
  std::string_view text;
  std::span<const Mark> settled;  ///< The marks that all readings share,
  std::span<const Mark> own;      ///< and then those of this one.

  size_t mark_count() const { return settled.size() + own.size(); }
  const Mark& mark(size_t index) const;
  std::string_view text_after(size_t index) const;  ///< From that mark to the next.
};

/// The parser keeps the reading with the lowest sum. Costs compare lexicographically. With a cost
/// in the last place, a reading has no shield against a commit.
using Cost = std::array<int64_t, 5>;
using Scorer = std::function<Cost(const Reading&)>;

/// A context-free language of bytes. Repeats are counted, and never unrolled. No rule may reach
/// itself before it has read a byte, except through choices alone.
class Grammar {
 public:
  enum class Kind : uint8_t {
    bytes,
    literal,
    sequence,
    choice,
    repeat,
    members,
    cut,
    ban,
    commit,
    gate,
    mark,
    score
  };

  struct Node {
    Kind kind;
    std::vector<Rule> children;
    std::string text;  ///< Of a literal or a mark.
    ByteSet bytes;
    Counts counts;               ///< Of a repeat's turns, or of members that come in any order.
    uint32_t value = 0;          ///< A gate's audience, a mark's label, or a scorer's index.
    std::vector<bool> required;  ///< For each of its members.
    bool in_order = true;
    bool takes_plain = false;  ///< Each turn of the repeat can be any character of a plain token.
    Audience live_for = 0;     ///< Those for whom some text matches it.
  };

  struct Member {
    Rule rule;
    bool is_required;
  };

  /// The children of a `members` node.
  enum : uint8_t { separator_child, extra_child, first_member_child };
  static constexpr size_t max_unordered_members = 63;

  static constexpr Rule nothing = 0;  ///< The empty text.
  static constexpr Rule never = 1;

  /// Once a text gets here, every other reading of it is dropped. That ends free text at a marker.
  static constexpr Rule cut = 2;

  /// A cut that no reading passes: no text may get here, however else it could be read.
  static constexpr Rule ban = 3;

  /// Stands before a string that can hold any text. If the cheapest reading gets here and lacks no
  /// required member, it can no longer fail, so the parser drops its costlier rivals.
  static constexpr Rule commit = 4;

  /// A cut that drops shielded readings too.
  static constexpr Rule hard_cut = 5;

  /// Matches the empty text. It ends what `shielded` makes.
  static constexpr Rule shield_end = 6;

  /// The same for `persistent`.
  static constexpr Rule persistence_end = 7;

  /// Its rules are counted in `memory` as they are made.
  explicit Grammar(Reservation memory = {});

  // Each fails if the grammar outgrows `max_rules` or its memory.
  Rule bytes(const ByteSet& set);
  Rule range(uint8_t first, uint8_t last);
  Rule literal(std::string_view text);
  Rule sequence(std::vector<Rule> parts);
  Rule choice(std::vector<Rule> options);
  Rule repeat(Rule rule, Counts counts = {}, bool takes_plain = false);
  Rule optional(Rule rule) { return choice({rule, nothing}); }

  /// Each member at most once, and any number of `extra`, with `separator` between them. In any
  /// order, the optional ones of a list longer than `max_unordered_members` may repeat.
  Rule members(std::vector<Member> list, Rule separator, Rule extra, bool in_order);

  /// Between `counts.min` and `counts.max` different ones of at most `max_unordered_members`.
  Rule subset(const std::vector<Rule>& list, Rule separator, Counts counts);

  // These match the empty text.
  Rule gate(Audience open_to);
  Rule mark(uint8_t label, std::string_view text = "");  ///< Equal marks are one rule.
  Rule score(Scorer scorer);
  Rule score(const Cost& cost);

  /// `rule`, but the model is never steered into it.
  Rule unusual(Rule rule);

  /// `rule`, for the exhaustive matcher and the parser alone.
  Rule last_resort(Rule rule);

  /// `rule`, inside which a reading survives any cut or ban of its rivals, as a last resort. It may
  /// have no cut but soft ones.
  Rule persistent(Rule rule);

  /// `rule`, inside which a reading survives the cuts and commits of its rivals.
  Rule shielded(Rule rule) { return sequence({rule, shield_end}); }

  /// A cut for steering alone. A model that is sure of another reading may still write it.
  Rule soft_cut();

  /// For recursion: a rule that is used first, and defined later.
  Rule declare() { return add({Kind::choice}); }
  void define(Rule declared, Rule as) { nodes_[declared].children = {as}; }

  /// Finds the live rules. A matcher enters no other, and so never meets a dead end.
  void finish();

  /// Counts the work of making it, in steps of a few nanoseconds, and fails past about a second.
  void spend(size_t work);

  const Node& operator[](Rule rule) const { return nodes_[rule]; }
  bool is_live(Rule rule, Audience audience = audience::accepting) const {
    return (nodes_[rule].live_for & audience) != 0;
  }
  size_t size() const { return nodes_.size(); }
  Cost cost(const Node& score, const Reading& reading) const {
    return scorers_[score.value](reading);
  }

  /// Whether that audience's matcher may take a text that the stricter ones do not.
  bool has_texts_for(Audience audience) const { return (strictest_audiences_ & audience) != 0; }

 private:
  Rule add(Node node);

  std::vector<Node> nodes_;
  std::map<std::pair<uint8_t, std::string>, Rule> marks_;
  std::vector<Scorer> scorers_;
  std::array<Rule, 16> gates_{};  ///< By audience. Each is `nothing` until it is made.
  Audience strictest_audiences_ = audience::steering;  ///< Of each gate.
  size_t work_ = 0;
  size_t bytes_ = 0;
  Reservation memory_;
};

ByteSet byte_set(std::string_view bytes);

}  // namespace tenon::grammar
