#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/grammar/stacks.hpp"

namespace tenon::grammar {

/// Finds where a grammar's marks stand in a text, as the text arrives. Like a Pike VM, it follows
/// all readings at once. The cheapest wins, and of equals the one that the rules prefer.
class Parser {
 public:
  /// The grammar must be finished, and outlive this.
  Parser(const Grammar& grammar, Rule root);

  /// Returns false, having read nothing, if no reading can go on with `byte`.
  bool read(char byte);

  /// Grants new work, as Matcher::move_to does.
  void start_token();

  /// Settles on the best reading, and says whether that matches the whole rule. Of unfinished ones,
  /// the one with the fewest marks wins a tie, since it has begun the least.
  bool finish();

  /// The text and the marks that every reading agrees on. Both only grow.
  Reading settled() const;

 private:
  /// One reading.
  struct Thread {
    Stack stack;
    Cost cost{};
    std::vector<Mark> marks;  ///< Those that are not settled.
  };

  /// A thread on its way to the next byte.
  struct Step {
    Stack stack;
    Cost cost;
    uint32_t thread;
    uint32_t trail;  ///< The last mark that it has passed on that way, in `trails_`; 0 for none.
  };

  struct Trail {
    Rule mark;
    uint32_t previous;
  };

  std::vector<Step> expand();
  std::vector<Step> expand(const std::vector<Step>& steps);
  void drop_rivals(const Step& committed, std::vector<Step>& ready) const;
  void prune(std::vector<Step>& steps);
  std::vector<Mark> marks_of(const Step& step);
  void settle();

  const Grammar& grammar_;
  Stacks stacks_;
  std::string text_;
  std::vector<Mark> settled_;
  std::vector<Thread> threads_;  ///< The preferred first.
  std::vector<Trail> trails_;
};

}  // namespace tenon::grammar
