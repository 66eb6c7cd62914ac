#include "host/server/models/chat_format.hpp"

#include <array>

#include <fmt/core.h>

#include "host/server/json.hpp"

namespace tenon::server {
namespace {

std::string to_json(const std::vector<Message>& messages) {
  constexpr std::array roles{"system", "user", "assistant"};
  std::string json;
  for (const Message& message : messages) {
    json += fmt::format(R"({}{{"role":"{}","content":{})", json.empty() ? "" : ",",
                        roles.at(static_cast<size_t>(message.role)), quote(message.content));
    if (message.name) json += R"(,"name":)" + quote(*message.name);
    if (message.reasoning) json += R"(,"reasoning_content":)" + quote(*message.reasoning);
    json += '}';
  }
  return fmt::format("[{}]", json);
}

/// A late system message joins the one before it. After a reply it opens the user's turn instead,
/// since many templates insist that the two sides alternate.
std::vector<Message> without_late_system_messages(const std::vector<Message>& messages) {
  std::vector<Message> folded;
  bool awaits_user = false;
  for (const Message& message : messages) {
    const bool late = message.role == Role::system && !folded.empty();
    if (late ? folded.back().role != Role::assistant : awaits_user && message.role == Role::user) {
      folded.back().content += "\n\n" + message.content;
      awaits_user = awaits_user && late;
    } else {
      folded.push_back(message);
      if (late) folded.back().role = Role::user;
      awaits_user = late;
    }
  }
  return folded;
}

}  // namespace

ChatFormat::ChatFormat(std::shared_ptr<const api::Tokenizer> tokenizer)
    : tokenizer_(std::move(tokenizer)), keeps_late_system_messages_(try_late_system_messages()) {}

std::vector<api::Token> ChatFormat::prompt(const Chat& chat) const {
  const std::string json = keeps_late_system_messages_
                               ? to_json(chat.messages)
                               : to_json(without_late_system_messages(chat.messages));
  return tokenizer_->chat_json(json, {.variables_json = chat.variables_json});
}

/// Templates keep them, drop them, move them to the top or raise, and only a trial tells which.
bool ChatFormat::try_late_system_messages() const {
  using enum Role;
  std::vector<Message> trial;
  for (const Role role : {system, system, user, assistant, system, user}) {
    trial.push_back({role, fmt::format("probe{}", trial.size())});
  }
  try {
    const std::string text = tokenizer_->detokenize(tokenizer_->chat_json(to_json(trial)));
    size_t at = 0;
    for (const Message& message : trial) at = text.find(message.content, at);
    return at != std::string::npos;
  } catch (const api::Error&) {
    return false;
  }
}

}  // namespace tenon::server
