#include "host/server/models/chat_format.hpp"

#include <array>

#include <fmt/core.h>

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

std::string to_json(const std::vector<Message>& messages) {
  constexpr std::array roles{"system", "user", "assistant", "tool"};
  std::string json;
  for (const Message& message : messages) {
    json += fmt::format(R"({}{{"role":"{}","content":{})", json.empty() ? "" : ",",
                        roles.at(static_cast<size_t>(message.role)), quote(message.content));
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

std::vector<api::Token> ChatFormat::prompt(const Chat& chat) const {
  return tokenizer_->chat_json(to_json(chat.messages), {.tools_json = chat.reply.tools_json,
                                                        .variables_json = template_variables(chat),
                                                        .open_answer = chat.wants_answer_next,
                                                        .continues = chat.continues_final_message});
}

}  // namespace tenon::server
