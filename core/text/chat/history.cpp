#include "core/text/chat/history.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include <fmt/core.h>

#include "core/text/chat/generic_tools.hpp"
#include "core/text/chat/tool_results.hpp"

namespace tenon::chat {
namespace {

/// For a turn that a template insists on, where nothing was said.
constexpr const char* silence = "...";

bool ends_with(const Messages& messages, Role role) {
  return !messages.empty() && messages.back().role == role;
}

bool is_answer(const Message& message) {
  return message.role == Role::assistant && message.calls.empty();
}

void join_or_add(Messages& messages, Message message, bool joins, std::string_view gap = "\n\n") {
  joins ? messages.back().append(std::move(message), gap) : messages.push_back(std::move(message));
}

Message as_users_text(Message result) {
  Message user = Message::of(Role::user, "<tool_response>\n");
  std::ranges::move(result.parts, std::back_inserter(user.parts));
  user.parts.push_back({.text = "\n</tool_response>"});
  return user;
}

/// Calls and results that the template cannot write become text: calls join the assistant's, and
/// results make a turn of the user's.
Messages with_tools_as_text(jinja::Sandbox& sandbox, Messages messages,
                            const TemplateTraits& traits) {
  Messages written;
  size_t bound = 0;
  bool follows_result = false;
  for (size_t i = 0; i < messages.size(); ++i) {
    const bool is_result = messages[i].role == Role::tool;
    const bool is_taken = traits.writes_calls && (bound > 0 || traits.takes_unbound_result);
    bound = is_result ? bound - std::min<size_t>(bound, 1) : count_results(messages, i);
    Message message = std::move(messages[i]);
    if (!traits.writes_calls) write_calls_as_text(sandbox, message);
    if (is_result && !is_taken) message = as_users_text(std::move(message));
    const bool is_last_word = i + 1 == messages.size() || messages[i + 1].role == Role::assistant;
    if (is_result && !traits.writes_calls && is_last_word) {
      message.append(Message::of(Role::user, after_results), "\n");
    }
    const bool joins = follows_result && message.role == Role::user;
    join_or_add(written, std::move(message), joins, "\n");
    follows_result = is_result && !is_taken;
  }
  return written;
}

/// A system message that the template would refuse, drop or move joins the message before it. At
/// the start and after a reply it opens the user's turn instead.
Messages with_system_folded(Messages messages, const TemplateTraits& traits) {
  Messages folded;
  bool awaits_user = false;
  for (Message& message : messages) {
    const bool is_refused = message.role == Role::system &&
                            !(folded.empty() ? traits.takes_system : traits.takes_late_system);
    const bool joins = is_refused ? !folded.empty() && !ends_with(folded, Role::assistant)
                                  : awaits_user && message.role == Role::user;
    awaits_user = is_refused && (awaits_user || !joins);
    if (is_refused) message.role = Role::user;
    join_or_add(folded, std::move(message), joins);
  }
  return folded;
}

Messages with_roles_merged(Messages messages) {
  Messages merged;
  for (Message& message : messages) {
    const bool is_side = message.role == Role::user || message.role == Role::assistant;
    const bool joins = is_side && ends_with(merged, message.role);
    join_or_add(merged, std::move(message), joins);
  }
  return merged;
}

/// Each call becomes a turn of its own, followed by its result.
Messages one_call_a_turn(Messages messages) {
  Messages split;
  for (size_t i = 0; i < messages.size();) {
    const size_t results = count_results(messages, i);
    Message turn = std::move(messages[i++]);
    if (turn.calls.empty()) {
      split.push_back(std::move(turn));
      continue;
    }
    for (ToolCall& call : std::exchange(turn.calls, {})) {
      turn.calls.push_back(std::move(call));
      split.push_back(std::exchange(turn, {.role = Role::assistant}));
      if (results > 0) split.push_back(std::move(messages[i++]));
    }
  }
  return split;
}

/// Text beside a call becomes a turn of its own wherever the template would lose it.
Messages with_call_text_kept(Messages messages, CallText call_text) {
  const auto last_answer = std::ranges::find_if(messages | std::views::reverse, is_answer).base();
  Messages kept;
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    if (!message->calls.empty() && message->has_content()) {
      if (call_text == CallText::lost || message < last_answer) {
        kept.push_back({.role = Role::assistant,
                        .parts = std::exchange(message->parts, {}),
                        .reasoning = std::exchange(message->reasoning, {})});
      } else {
        // Such a template refuses a call that has both.
        std::string text;
        for (const Part& part : std::exchange(message->parts, {})) text += part.text;
        message->append({.reasoning = std::move(text)});
      }
    }
    kept.push_back(std::move(*message));
  }
  return kept;
}

/// Adds the turns without which a template would raise, or drop a text.
Messages with_needed_turns(Messages messages, const TemplateTraits& traits) {
  const bool lacks_user =
      !traits.takes_no_user && std::ranges::count(messages, Role::user, &Message::role) == 0;
  Messages turns;
  bool has_begun = false;
  for (Message& message : messages) {
    if (!has_begun && message.role != Role::system) {
      has_begun = true;
      const bool takes_assistant =
          turns.empty() ? traits.takes_assistant_first : traits.takes_assistant_after_system;
      if (lacks_user || (message.role == Role::assistant && !takes_assistant)) {
        turns.push_back(Message::of(Role::user, silence));
      }
    } else if (message.role == Role::user && ends_with(turns, Role::tool) &&
               !traits.takes_user_after_result) {
      turns.push_back(Message::of(Role::assistant, silence));
    } else if (!message.calls.empty() && is_answer(turns.back()) &&
               !traits.takes_call_after_reply) {
      turns.push_back(Message::of(Role::user, silence));
    }
    turns.push_back(std::move(message));
  }
  if (lacks_user && !has_begun) turns.push_back(Message::of(Role::user, silence));
  return turns;
}

/// For a template that writes the system text only into a last message of the user's.
void move_system_text(Messages& messages) {
  if (messages.front().role != Role::system || ends_with(messages, Role::user)) return;
  const auto user = std::ranges::find(messages | std::views::reverse, Role::user, &Message::role);
  if (user.base() == messages.begin()) return;
  messages.front().append(std::move(*user));
  user->parts = std::move(messages.front().parts);
  messages.erase(messages.begin());
}

/// Mistral's templates insist on ids of nine letters or digits, and Kimi's on named ones.
void renumber_calls(Messages& messages, bool are_named) {
  size_t count = 0;
  const auto next_id = [&](std::string_view tool) {
    if (are_named) return fmt::format("functions.{}:{}", tool, count++);
    return fmt::format("call{:05}", count++ % 100'000);
  };
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].role == Role::tool)
      messages[i].call_id = next_id(messages[i].name.value_or(""));
    const size_t results = count_results(messages, i);
    for (size_t call = 0; call < messages[i].calls.size(); ++call) {
      messages[i].calls[call].id = next_id(messages[i].calls[call].name);
      if (results > 0) messages[i + 1 + call].call_id = messages[i].calls[call].id;
    }
    i += results;
  }
}

}  // namespace

Messages fit_history(jinja::Sandbox& sandbox, Messages messages, const TemplateTraits& traits,
                     const OrderedJson* tools) {
  if (messages.empty()) return messages;
  messages = bind_results(std::move(messages));
  if (!traits.takes_any_id) renumber_calls(messages, traits.wants_named_ids);
  messages = with_tools_as_text(sandbox, std::move(messages), traits);
  if (tools != nullptr) describe_tools(messages, *tools);
  messages = with_system_folded(std::move(messages), traits);
  if (!traits.takes_repeated_roles) messages = with_roles_merged(std::move(messages));
  if (!traits.takes_parallel_calls) messages = one_call_a_turn(std::move(messages));
  if (traits.call_text != CallText::kept)
    messages = with_call_text_kept(std::move(messages), traits.call_text);
  messages = with_needed_turns(std::move(messages), traits);
  if (traits.needs_user_last_for_system) move_system_text(messages);
  return messages;
}

}  // namespace tenon::chat
