#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

enum class ToolChoice : uint8_t { automatic, none, required };

struct ReplyOptions {
  std::optional<std::string> schema;  ///< A JSON Schema that the answer must satisfy.
  bool is_lenient = false;            ///< Its keywords that cannot be enforced are no error.
  std::string tools_json;             ///< As for a chat, or empty.
  ToolChoice tool_choice = ToolChoice::automatic;
  std::vector<std::string> allowed_tools;  ///< If there are any, only these may be called.
  bool is_single_call = false;
  bool may_reason = true;
  bool is_chat = true;     ///< If not, the reply has none of a chat's markers.
  bool continues = false;  ///< The prompt ends inside the assistant's message.
};

}  // namespace tenon
