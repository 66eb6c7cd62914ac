#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/support/token.hpp"
#include "core/text/prompt_text.hpp"
#include "core/text/tokenizer/tokenizer_spec.hpp"

namespace tenon {

/// Turns text into token ids and back. It is immutable, so any number of threads may share one.
/// Invalid UTF-8 in a text is read as U+FFFD.
class Tokenizer {
 public:
  /// Checks the description and copies what it needs from it.
  explicit Tokenizer(const TokenizerSpec& spec);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  /// The text of a control token becomes that token. `add_special` adds the BOS and EOS that the
  /// tokenizer's settings ask for, but no BOS to a text that starts with one.
  std::vector<TokenId> encode(std::string_view text, bool add_special) const;

  /// Adds nothing, and makes no control token that overlaps a plain range. The ends of a range are
  /// not token boundaries: text merges across them.
  std::vector<TokenId> encode(const PromptText& prompt) const;

  /// What a TextStream gives for `ids` at the start of a text: valid UTF-8, without control tokens.
  std::string decode(std::span<const TokenId> ids) const;

  /// The bytes that a token stands for, which need not be whole characters; for a control token,
  /// its name. Empty for an id outside the vocabulary, since models pad theirs.
  std::string_view piece(TokenId id) const;

  bool is_control(TokenId id) const;
  size_t size() const;
  std::optional<TokenId> bos() const;
  std::optional<TokenId> eos() const;

  /// Whether a space at the very start of a text is the tokenizer's own, as in SentencePiece.
  bool drops_leading_space() const;

 private:
  struct Stages;
  std::unique_ptr<const Stages> stages_;
};

}  // namespace tenon
