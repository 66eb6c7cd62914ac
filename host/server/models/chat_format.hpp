#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tenon/tenon.hpp>

#include "host/server/models/attachment.hpp"

namespace tenon::server {

/// No string of the client's: templates spell control tokens with a role.
enum class Role { system, user, assistant, tool };

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  ///< JSON, unless its reply was cut short.
};

struct ChatMessage {
  Role role = Role::user;
  std::string content;
  std::optional<std::string> name;
  std::optional<std::string> reasoning;
  std::vector<ToolCall> calls;
  std::string call_id;  ///< That a tool's message answers.
  std::vector<Attachment> attachments;

  bool is_empty() const { return content.empty() && attachments.empty(); }
  void attach(std::shared_ptr<MediaFile> file) {
    attachments.push_back({content.size(), std::move(file)});
  }
};

enum class Effort { minimal, low, medium, high, xhigh, max };

struct Chat {
  std::vector<ChatMessage> messages;
  std::string variables_json;    ///< Empty for none. They win over those that the next two set.
  std::optional<bool> thinking;  ///< By default, the template decides.
  std::optional<Effort> effort;
  bool wants_answer_next = false;  ///< Its very next token is to be the answer's first.
  bool continues_final_message = false;
  bool add_generation_prompt = true;  ///< Of no effect where the last message is continued.
  api::ReplyOptions reply;            ///< With the tools.
};

/// Hands chats to libtenon, which fits them to the model's template.
class ChatFormat {
 public:
  explicit ChatFormat(const api::Model& model) : model_(model) {}

  /// Decodes the chat's attachments.
  api::Prompt prompt(const Chat& chat) const;

  /// How many of the first tokens of the chat's `prompt` come from its system prompt and tools.
  size_t count_shared_tokens(const Chat& chat, std::span<const api::Token> prompt) const;

 private:
  const api::Model& model_;
};

}  // namespace tenon::server
