#include "host/server/models/chat_format.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "host/server/base/json.hpp"

namespace tenon::server {
namespace {

std::string to_json(const std::vector<ToolCall>& calls) {
  std::string json;
  for (const ToolCall& call : calls) {
    json += fmt::format(
        R"({}{{"id":{},"type":"function","function":{{"name":{},"arguments":{}}}}})",
        json.empty() ? "" : ",", quote(call.id), quote(call.name), quote(call.arguments));
  }
  return fmt::format("[{}]", json);
}

std::string content_json(const ChatMessage& message) {
  if (message.attachments.empty()) return quote(message.content);
  std::vector<std::string> parts;
  size_t written = 0;
  const auto add_text = [&](size_t end) {
    if (end == written) return;
    const std::string_view text = std::string_view(message.content).substr(written, end - written);
    parts.push_back(fmt::format(R"({{"type":"text","text":{}}})", quote(text)));
    written = end;
  };
  for (const auto& [offset, file] : message.attachments) {
    add_text(offset);
    parts.emplace_back(file->is_video() ? R"({"type":"video"})" : R"({"type":"image"})");
  }
  add_text(message.content.size());
  return fmt::format("[{}]", fmt::join(parts, ","));
}

std::string to_json(const std::vector<ChatMessage>& messages) {
  constexpr std::array roles{"system", "user", "assistant", "tool"};
  std::string json;
  for (const ChatMessage& message : messages) {
    json += fmt::format(R"({}{{"role":"{}","content":{})", json.empty() ? "" : ",",
                        roles.at(static_cast<size_t>(message.role)), content_json(message));
    if (message.name) json += R"(,"name":)" + quote(*message.name);
    if (message.reasoning) json += R"(,"reasoning_content":)" + quote(*message.reasoning);
    if (!message.calls.empty()) json += R"(,"tool_calls":)" + to_json(message.calls);
    if (message.role == Role::tool) json += R"(,"tool_call_id":)" + quote(message.call_id);
    json += '}';
  }
  return fmt::format("[{}]", json);
}

std::string template_variables(const Chat& chat) {
  constexpr std::array efforts{"minimal", "low", "medium", "high", "xhigh", "max"};
  std::string members;
  if (chat.thinking) members += fmt::format(R"("enable_thinking":{},)", *chat.thinking);
  if (chat.effort && chat.thinking != false) {
    members +=
        fmt::format(R"("reasoning_effort":"{}",)", efforts.at(static_cast<size_t>(*chat.effort)));
  }
  if (!chat.variables_json.empty()) return '{' + members + chat.variables_json.substr(1);
  return members.empty() ? "" : '{' + members.substr(0, members.size() - 1) + '}';
}

}  // namespace

api::Prompt ChatFormat::prompt(const Chat& chat) const {
  std::vector<const tenon_media*> media;
  for (const ChatMessage& message : chat.messages) {
    for (const Attachment& each : message.attachments) media.push_back(each.file->open(model_));
  }
  return model_.prompt(to_json(chat.messages), media,
                       {.tools_json = chat.reply.tools_json,
                        .variables_json = template_variables(chat),
                        .reply_prompt = chat.add_generation_prompt,
                        .open_answer = chat.wants_answer_next,
                        .continues = chat.continues_final_message});
}

/// Templates put these anywhere, even inside the user's first turn. So the chat is rendered again
/// with a stand-in for its turns, and what the two prompts start with is shared.
size_t ChatFormat::count_shared_tokens(const Chat& chat, std::span<const api::Token> prompt) const {
  const auto turns = std::ranges::find_if(
      chat.messages, [](const ChatMessage& message) { return message.role != Role::system; });
  Chat preamble{.messages = {chat.messages.begin(), turns},
                .variables_json = chat.variables_json,
                .thinking = chat.thinking,
                .effort = chat.effort,
                .reply = {.tools_json = chat.reply.tools_json}};
  preamble.messages.push_back({Role::user, "\U0010FFFD"});  // Private use: no real text starts so.
  try {
    return std::ranges::mismatch(prompt, this->prompt(preamble).ids()).in1 - prompt.begin();
  } catch (const api::Error& error) {
    if (error.kind() != TENON_ERROR_INVALID_ARGUMENT) throw;
    return 0;
  }
}

}  // namespace tenon::server
