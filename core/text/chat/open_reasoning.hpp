// Prefills that stop inside the model's reasoning. Templates close such reasoning or drop it, so it
// is written behind the generation prompt, where the model itself would have written it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/text/chat/chat.hpp"
#include "core/text/prompt_text.hpp"

namespace tenon::chat {

/// What a model writes around its reasoning. Both are empty if it does not reason.
struct ReasoningTags {
  std::string open;  ///< With any line end that follows it.
  std::string close;
};

/// The reasoning of a message that has nothing else, or whose text opens it and never closes it.
std::optional<std::string> open_reasoning_of(const Message& message, const ReasoningTags& tags);

/// Adds the opening tag, unless the template has written it, and then the caller's `reasoning`.
void append_open_reasoning(PromptText& prompt, std::string_view reasoning,
                           const ReasoningTags& tags);

/// For a prefill that is text, which a template may have put right behind the opening tag.
void close_reasoning_before_text(PromptText& prompt, const ReasoningTags& tags);

}  // namespace tenon::chat
