#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "core/text/tokenizer/marked_text.hpp"
#include "core/text/tokenizer/tokenizer_spec.hpp"

namespace tenon {

/// Finds added tokens in a text: the leftmost, and of those the longest.
class AddedTokens {
 public:
  using Token = TokenizerSpec::AddedToken;

  explicit AddedTokens(std::vector<Token> tokens);

  /// Appends the tokens that it finds to `ids`, and in between calls `on_text(part, offset)` for
  /// the text around them.
  void split(MarkedView input, std::vector<TokenId>& ids, const auto& on_text) const {
    size_t done = 0;
    while (const auto match = find(input, done)) {
      if (match->begin > done) on_text(input.slice(done, match->begin), done);
      ids.push_back(match->id);
      done = match->end;
    }
    if (done < input.text.size()) on_text(input.slice(done, input.text.size()), done);
  }

 private:
  /// Covers the white space that the token swallows.
  struct Match {
    TokenId id;
    size_t begin;
    size_t end;
  };

  std::optional<Match> find(MarkedView input, size_t from) const;
  const Token* longest_prefix(MarkedView input) const;

  std::vector<Token> tokens_;  ///< Sorted by text, so that those with one prefix are a range.
  std::bitset<256> first_bytes_;
};

}  // namespace tenon
