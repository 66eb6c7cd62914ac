#include "core/text/reply/chat_style.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/support/text.hpp"

namespace tenon {

ChatStyle::ChatStyle(const Tokenizer& tokenizer, Conventions conventions,
                     std::vector<TokenId> end_tokens)
    : tokenizer_(tokenizer),
      conventions_(std::move(conventions)),
      end_tokens_(std::move(end_tokens)) {
  for (const std::string_view tag : conventions_.tags()) {
    if (const auto token = control_token(tag)) marker_tokens_.push_back(*token);
  }
  for (const std::string_view text : conventions_.calls->handovers) {
    if (const auto token = control_token(text)) end_tokens_.push_back(*token);
  }
  // Harmony's <|end|> ends only a message, though some files list it.
  std::erase_if(end_tokens_,
                [&](TokenId token) { return std::ranges::count(marker_tokens_, token) > 0; });

  const std::string header = bytes(tokenizer_.encode(conventions_.reply_header, false));
  const auto closing = std::ranges::find_if(header, is_control);
  if (closing == header.end()) return;
  turn_closing_ = {*closing};
  turn_opening_.assign(std::find_if(closing + 1, header.end(), is_control), header.end());
}

std::optional<TokenId> ChatStyle::control_token(std::string_view text) const {
  for (const TokenId id : tokenizer_.encode(text, false)) {
    if (tokenizer_.is_control(id) && tokenizer_.piece(id) == text) return id;
  }
  return std::nullopt;
}

bool ChatStyle::can_reason() const {
  return !conventions_.reasoning_open.empty() || !conventions_.calls->answer_header.empty();
}

std::string ChatStyle::marker(std::string_view tag) const {
  for (const TokenId token : marker_tokens_) {
    if (tokenizer_.piece(token) == tag) return bytes(token);
  }
  return std::string(tag);
}

std::string ChatStyle::marker_bytes() const {
  std::string bytes(marker_tokens_.size(), 0);
  std::iota(bytes.begin(), bytes.end(), static_cast<char>(first_marker_byte));
  return bytes;
}

std::string ChatStyle::bytes(TokenId token) const {
  if (std::ranges::count(end_tokens_, token) > 0) return {end_byte};
  if (tokenizer_.is_control(token)) {
    const auto found = std::ranges::find(marker_tokens_, token);
    if (found == marker_tokens_.end()) return {control_byte};
    return {static_cast<char>(first_marker_byte + (found - marker_tokens_.begin()))};
  }
  std::string piece(tokenizer_.piece(token));
  std::ranges::replace_if(piece, is_control, '\xC0');  // As invalid, and no marker.
  return piece;
}

const grammar::Lexicon& ChatStyle::lexicon() const {
  std::call_once(has_lexicon_, [this] {
    std::vector<std::string> tokens(tokenizer_.size());
    for (size_t id = 0; id < tokens.size(); ++id) tokens[id] = bytes(static_cast<TokenId>(id));
    lexicon_.emplace(std::move(tokens));
  });
  return *lexicon_;
}

std::string ChatStyle::bytes(std::span<const TokenId> tokens) const {
  std::string all;
  for (const TokenId token : tokens) all += bytes(token);
  return all;
}

std::string ChatStyle::tail_of(std::span<const TokenId> prompt) const {
  constexpr size_t enough_tokens = 24;
  std::string tail = bytes(prompt.last(std::min(prompt.size(), enough_tokens)));
  tail.erase(tail.find_last_not_of(" \n") + 1);
  return tail;
}

bool ChatStyle::ends_in_reasoning(std::span<const TokenId> prompt) const {
  return !conventions_.reasoning_open.empty() &&
         tail_of(prompt).ends_with(marker(conventions_.reasoning_open) +
                                   conventions_.reasoning_label);
}

bool ChatStyle::ends_between_turns(std::span<const TokenId> prompt) const {
  const std::string tail = tail_of(prompt);
  return !turn_opening_.empty() && tail.ends_with(turn_closing_) &&
         !tail.ends_with(trim(turn_opening_));
}

void ChatStyle::open_answer(std::vector<TokenId>& prompt) const {
  std::string opening = conventions_.header_with(conventions_.calls->answer_header);
  if (ends_in_reasoning(prompt)) opening = conventions_.reasoning_close;
  if (opening == "</think>") opening += "\n\n";
  for (const TokenId token : tokenizer_.encode(opening, false)) prompt.push_back(token);
}

}  // namespace tenon
