#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/text/grammar/lexicon.hpp"
#include "core/text/reply/conventions.hpp"

namespace tenon {

/// How one model writes its replies, as bytes that grammars and readers share. A control token is
/// one byte that UTF-8 never has, so no text can pass for one. Any thread may use it.
class ChatStyle {
 public:
  static constexpr char end_byte = '\xFF';      ///< Any end token.
  static constexpr char control_byte = '\xFE';  ///< Any control token that is no marker.
  static bool is_control(char byte) { return static_cast<uint8_t>(byte) >= first_marker_byte; }

  /// The tokenizer must outlive it.
  ChatStyle(const Tokenizer& tokenizer, Conventions conventions, std::vector<TokenId> end_tokens);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const Conventions& conventions() const { return conventions_; }
  bool can_reason() const;

  /// A tag's bytes in a reply. Models differ in whether the same tag is a control token or text.
  std::string marker(std::string_view tag) const;
  bool is_control_tag(std::string_view tag) const { return marker(tag) != tag; }

  /// The bytes of all tags that are control tokens.
  std::string marker_bytes() const;

  /// The model's own, and those with which its family hands over to a tool.
  const std::vector<TokenId>& end_tokens() const { return end_tokens_; }

  std::string bytes(TokenId token) const;

  /// Made at the first call, which takes a moment.
  const grammar::Lexicon& lexicon() const;

  /// Whether a template has opened the reasoning itself.
  bool ends_in_reasoning(std::span<const TokenId> prompt) const;

  /// The bytes that open the assistant's turn, once the user's is closed. Empty if the template
  /// does both with one token.
  const std::string& turn_opening() const { return turn_opening_; }

  /// Whether a prompt ends with a closed turn, so that the model must open its own.
  bool ends_between_turns(std::span<const TokenId> prompt) const;

  /// Adds to a chat's prompt whatever must still come before the answer's first token.
  void open_answer(std::vector<TokenId>& prompt) const;

 private:
  static constexpr uint8_t first_marker_byte = 0xF5;

  std::optional<TokenId> control_token(std::string_view text) const;
  std::string bytes(std::span<const TokenId> tokens) const;

  /// The bytes of a prompt's last tokens, without the white space at their end.
  std::string tail_of(std::span<const TokenId> prompt) const;

  const Tokenizer& tokenizer_;
  Conventions conventions_;
  std::vector<TokenId> end_tokens_;
  std::vector<TokenId> marker_tokens_;  ///< By their bytes, from `first_marker_byte` on.
  std::string turn_closing_;
  std::string turn_opening_;

  mutable std::once_flag has_lexicon_;
  mutable std::optional<grammar::Lexicon> lexicon_;
};

}  // namespace tenon
