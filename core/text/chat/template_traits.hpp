#pragma once

#include <string>
#include <vector>

#include "core/text/chat/chat_template.hpp"

namespace tenon::chat {

/// What a template does with the text that stands beside a tool call.
enum class CallText : uint8_t {
  kept,
  reasoning,  ///< It counts as reasoning, and so is dropped once an answer follows.
  lost,       ///< It is dropped, or written after the call's result.
};

/// Which chats a template takes. To "take" one is to show all of its texts, in order.
struct TemplateTraits {
  bool wants_part_lists = false;       ///< It drops content that is a plain string.
  bool wants_thinking_chunks = false;  ///< Reasoning is a part of the content.
  bool takes_empty_text = true;        ///< In any message but the assistant's.
  bool takes_empty_reply = true;

  bool takes_system = true;
  bool takes_late_system = true;
  bool needs_user_last_for_system = false;  ///< It writes the system text into that message.
  bool takes_repeated_roles = true;
  bool takes_assistant_first = true;
  bool takes_assistant_after_system = true;
  bool takes_no_user = true;

  bool writes_calls = false;  ///< If not, tools, calls and results are written into the messages.
  bool wants_argument_strings = false;  ///< It fails on arguments that are an object.
  char unescaped_quote = 0;  ///< It puts this around a Python string, and escapes nothing in it.
  bool wants_named_ids = false;  ///< Kimi's, in which a call's id names its tool.
  bool takes_any_id = true;
  bool takes_parallel_calls = true;
  bool takes_unbound_result = true;
  bool takes_user_after_result = true;
  bool takes_call_after_reply = true;
  CallText call_text = CallText::kept;

  bool shows_whole_schemas = true;  ///< If not, it rewrites them in a notation of its own.
  bool takes_type_lists = true;

  bool switches_by_thinking = false;  ///< Its name for `enable_thinking` is `thinking`.
  std::string_view effort_variable = "reasoning_effort";
  std::vector<std::string> efforts;  ///< The values of that variable which it knows.
};

/// The values of `reasoning_effort`, in ascending order.
inline constexpr std::string_view effort_levels[] = {"none", "minimal", "low", "medium",
                                                     "high", "xhigh",   "max"};

/// Renders made-up chats, since only a template's output shows what it does. `reads_calls` says
/// that replies can be read in the template's own tool-call syntax. The traits hold for chats that
/// offer tools, or for those that do not.
TemplateTraits probe_template(const ChatTemplate& source, bool reads_calls, bool offers_tools);

/// What the template writes for a question, a call of the tool "probe" with these arguments, and
/// its result. Empty unless that shows the tool and the result too.
std::string render_probe_call(const ChatTemplate& source, std::string_view arguments_json);

/// All that the template writes behind a user's last text, up to where the model begins.
std::string render_generation_prompt(const ChatTemplate& source);

}  // namespace tenon::chat
