#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/text/chat/chat_template.hpp"
#include "core/text/chat/open_reasoning.hpp"
#include "core/text/reply/call_syntax.hpp"
#include "core/text/tokenizer/tokenizer.hpp"

namespace tenon {

/// How a model writes tool calls and reasoning, as far as its chat template shows it.
struct Conventions {
  const CallSyntax* calls = &hermes_syntax();
  bool knows_tools = false;  ///< If not, the prompt describes a syntax that the model never saw.

  // Where a template prints an argument with `string` and not with `tojson`.
  bool writes_python_keywords = false;    ///< None, True and False.
  bool writes_python_containers = false;  ///< {'a': ['b']}.
  bool escapes_strings = true;

  std::string reasoning_open;   ///< Empty if the model does not reason.
  std::string reasoning_label;  ///< A word that follows it.
  std::string reasoning_close;

  std::string reply_header;  ///< Stands between a user's text and the reply, reasoning included.

  /// Those of calls and of reasoning.
  std::vector<std::string_view> tags() const;
  chat::ReasoningTags reasoning_tags() const;

  /// What of a message's header the generation prompt leaves to the model, up to and with `rest`.
  std::string header_with(std::string_view rest) const;
};

/// If the template lists tools but writes no calls, or the reverse, gives it the missing part, in
/// the syntax that the tokenizer has tags for.
ChatTemplate completed_for_tools(ChatTemplate chat, const Tokenizer& tokenizer);

Conventions find_conventions(const ChatTemplate& chat, const Tokenizer& tokenizer);

}  // namespace tenon
