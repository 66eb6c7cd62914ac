#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tenon/tenon.hpp>

namespace tenon::server {

/// No string of the client's: templates spell control tokens with a role.
enum class Role { system, user, assistant };

struct Message {
  Role role = Role::user;
  std::string content;
  std::optional<std::string> name;
  std::optional<std::string> reasoning;
};

struct Chat {
  std::vector<Message> messages;
  std::string variables_json;  ///< Empty for none.
};

/// A model's chat template, with a place for every system message.
class ChatFormat {
 public:
  explicit ChatFormat(std::shared_ptr<const api::Tokenizer> tokenizer);

  std::vector<api::Token> prompt(const Chat& chat) const;

 private:
  bool try_late_system_messages() const;

  std::shared_ptr<const api::Tokenizer> tokenizer_;
  bool keeps_late_system_messages_;
};

}  // namespace tenon::server
