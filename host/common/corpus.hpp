#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "core/support/error.hpp"
#include "core/support/token.hpp"

namespace tenon {

/// A text that is run a window at a time, each as a fresh sequence: for perplexity, and for
/// calibration.
struct Corpus {
  using Tokens = std::vector<TokenId>;

  static constexpr uint32_t default_window = 512;

  /// `tokenize(text, add_special)` gives Tokens.
  Corpus(const auto& tokenize, std::string_view bytes, std::optional<uint64_t> max_tokens)
      : opening(tokenize("a", true)), text(tokenize(bytes, false)) {
    opening.erase(std::ranges::search(opening, tokenize("a", false)).begin(), opening.end());
    text.resize(std::min<uint64_t>(text.size(), max_tokens.value_or(UINT32_MAX)));
  }

  uint32_t choose_window(std::optional<uint64_t> given, uint32_t context) const {
    const uint64_t window = given.value_or(std::min(default_window, context));
    if (window > context)
      fail(ErrorKind::invalid_argument,
           "the window (--window) is {}, but the context holds {} tokens", window, context);
    if (window <= std::max<size_t>(opening.size(), 1)) {
      fail(ErrorKind::invalid_argument, "a window of {} has no room for a token to predict",
           window);
    }
    return static_cast<uint32_t>(window);
  }

  /// Calls `visit(sequence, tokens of the text before it)`.
  void for_each_window(uint32_t window, const auto& visit) const {
    const size_t room = window - opening.size();
    for (size_t first = 0; first < text.size(); first += room) {
      Tokens sequence = opening;
      sequence.insert(sequence.end(), text.begin() + first,
                      text.begin() + std::min(first + room, text.size()));
      visit(sequence, first);
    }
  }

  Tokens opening;  ///< What the tokenizer puts before any text: BOS, or nothing.
  Tokens text;
};

}  // namespace tenon
