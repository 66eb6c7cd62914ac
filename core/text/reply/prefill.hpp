#pragma once

#include <span>
#include <vector>

#include "core/text/grammar/grammar.hpp"
#include "core/text/reply/chat_style.hpp"

namespace tenon {

/// The start of a reply, where a prompt ends inside the assistant's message.
struct Prefill {
  /// As the model would have written it: a tag that the caller spelled is that tag's control token.
  std::vector<TokenId> tokens;
  bool ends_in_reasoning = false;
  bool is_empty = false;  ///< The reply is still at its start.
};

/// Finds it behind the header of the prompt's last turn. Without `keeps_reasoning`, `tokens` are
/// only what follows the reasoning.
Prefill find_prefill(const ChatStyle& style, std::span<const TokenId> prompt, bool keeps_reasoning);

/// Whether `rule` reads the tokens as a call, and then as more than white space of text.
bool has_text_after_call(const ChatStyle& style, const grammar::Grammar& grammar,
                         grammar::Rule rule, std::span<const TokenId> tokens);

/// If the tokens end in what may be a call or else text, puts a line end before that. A model may
/// only be mentioning a tag in a sentence, but a caller who stops there means the call, and at the
/// start of a line it is held to its schema.
void break_line_before_open_call(const ChatStyle& style, const grammar::Grammar& grammar,
                                 grammar::Rule rule, std::vector<TokenId>& tokens);

}  // namespace tenon
