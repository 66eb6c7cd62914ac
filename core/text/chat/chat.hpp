// A chat as typed messages. Its jinja values belong to the sandbox that it was read in.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text/jinja/value.hpp"

namespace tenon::chat {

enum class Role : uint8_t { system, user, assistant, tool, other };

/// A piece of a message's content.
struct Part {
  enum class Kind : uint8_t {
    text,
    data,   ///< Content that is no string or list, as a tool may return. `text` is its JSON.
    other,  ///< An image, say, which only the template understands.
  };

  /// Of a part whose type is "image" or "video".
  struct Media {
    size_t index = 0;  ///< Among those of the chat, as it was given.
    bool is_video = false;
  };

  Kind kind = Kind::text;
  std::string text;
  jinja::Value given;  ///< Of the kinds other than text.
  std::optional<Media> media;
};

struct ToolCall {
  std::string id;
  std::string name;
  jinja::Value arguments;  ///< An object.
};

struct Message {
  static Message of(Role role, std::string text);

  bool has_content() const;

  /// Takes over the other's content, reasoning and calls. `gap` stands between two texts.
  void append(Message other, std::string_view gap = "\n\n");

  Role role = Role::user;
  std::string other_role;
  std::vector<Part> parts;
  std::optional<std::string> reasoning;
  std::vector<ToolCall> calls;
  std::string call_id;  ///< That a tool's message answers.
  std::optional<std::string> name;
  std::vector<jinja::Entry> other_fields;  ///< They reach the template as they are.
};

using Messages = std::vector<Message>;

/// From a list of objects in OpenAI's shape. Fails as invalid_argument, naming the field.
Messages read_messages(jinja::Sandbox& sandbox, const jinja::Value& list);

}  // namespace tenon::chat
