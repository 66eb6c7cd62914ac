#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "core/support/token.hpp"
#include "core/text/grammar/matcher.hpp"

namespace tenon::grammar {

/// A vocabulary, arranged to find all the tokens that a matcher allows.
///
/// Most tokens are *plain*: a few whole characters, none of which could end a string or a marker.
/// Where any text can follow, those are allowed by their length alone, and only the rest are tried.
class Lexicon {
 public:
  using Mask = std::vector<uint64_t>;  ///< A bit for each token.

  /// The characters that no plain token has, besides those below a space.
  static constexpr std::string_view marks = "\"\\<>]{";

  /// By id. A token with no bytes is never allowed.
  explicit Lexicon(std::vector<std::string> tokens);

  size_t size() const { return tokens_.size(); }
  std::string_view bytes(TokenId id) const { return tokens_.at(id); }

  /// A walk over the trie that can be paused.
  struct Search {
    Mask mask;        ///< Empty until it has begun.
    size_t node = 0;  ///< The next to visit.
  };

  /// Finds the tokens that can follow the matcher's start, and returns false if the deadline came
  /// first. The matcher may forget its other states in between.
  bool search(Search& search, Matcher& matcher,
              std::chrono::steady_clock::time_point deadline) const;

 private:
  static constexpr uint8_t longest_plain = 32;
  static constexpr uint8_t not_plain = longest_plain + 1;

  /// A trie, in depth-first order.
  struct Node {
    uint32_t depth;  ///< The bytes before its own.
    uint32_t skip;   ///< The first node that is not below it.
    uint32_t first;  ///< In `sorted_`. The tokens that end here go up to the next node's first.
    uint8_t byte;
    uint8_t length;  ///< The most characters of a token here or below, or `not_plain`.
  };

  static uint8_t plain_length(std::string_view token);
  void build_trie();

  std::vector<std::string> tokens_;
  std::vector<TokenId> sorted_;
  std::vector<Node> nodes_;  ///< The last only ends the one before.
  size_t longest_ = 0;
  std::array<Mask, longest_plain + 1> plain_;  ///< The plain tokens up to each length.
};

}  // namespace tenon::grammar
