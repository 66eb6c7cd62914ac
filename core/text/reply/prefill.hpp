#pragma once

#include <span>
#include <vector>

#include "core/text/reply/chat_style.hpp"

namespace tenon {

/// The start of a reply, where a prompt ends inside the assistant's message.
struct Prefill {
  /// As the model would have written it: a tag that the caller spelled is that tag's control token.
  std::vector<TokenId> tokens;
  bool ends_in_reasoning = false;
};

/// Finds it behind the header of the prompt's last turn. Without `keeps_reasoning`, `tokens` are
/// only what follows the reasoning.
Prefill find_prefill(const ChatStyle& style, std::span<const TokenId> prompt, bool keeps_reasoning);

}  // namespace tenon
