// The prompt for tools where a template knows none. Calls are written as Hermes writes them.
#pragma once

#include "core/text/chat/chat.hpp"
#include "core/text/grammar/json_document.hpp"

namespace tenon::chat {

/// Lists the tools in the system message. It adds no example turns: a model takes those for the
/// user's own history, and copies their values into its calls.
void describe_tools(Messages& messages, const OrderedJson& tools);

/// The sketch of an exchange in that message begins each of the user's turns with this,
inline constexpr std::string_view sketched_turn = "user\n(a ";

/// and shows an answer in words as this.
inline constexpr std::string_view sketched_answer = "The answer is ...";

/// Moves a message's calls to the end of its text.
void write_calls_as_text(jinja::Sandbox& sandbox, Message& message);

/// Follows a turn's last result. Without it, a small model repeats its call, or the result.
inline constexpr const char* after_results =
    "Now give the answer in words, if you have all that you need.";

}  // namespace tenon::chat
