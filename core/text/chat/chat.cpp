#include "core/text/chat/chat.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/text/chat/json_values.hpp"
#include "core/text/chat/tool_limits.hpp"

namespace tenon::chat {
namespace {

using jinja::Kind;
using jinja::Value;

class MessageReader {
 public:
  MessageReader(jinja::Sandbox& sandbox, size_t index) : sandbox_(sandbox), index_(index) {}

  Message read(const Value& given) {
    Message message;
    if (!field(sandbox_, given, "role").is(Kind::text)) reject("needs a \"role\" that is a string");
    for (const auto& [key, value] : given.entries()) {
      const std::string_view name = key.text();
      if (!value.is_given()) continue;
      if (name == "role") {
        read_role(value.text(), message);
      } else if (name == "content") {
        message.parts = read_content(value);
      } else if (name == "tool_calls") {
        message.calls = read_calls(value);
      } else if (name == "tool_call_id") {
        message.call_id = id(value);
      } else if (name == "name") {
        message.name = text(value, name);
      } else if (name != "reasoning_content" && name != "thinking" && name != "reasoning") {
        message.other_fields.emplace_back(key, value);
      } else if (message.reasoning.value_or("").empty()) {
        message.reasoning = text(value, name);
      }
    }
    if (!message.calls.empty() && message.role != Role::assistant) {
      reject("has tool_calls, but is not the assistant's");
    }
    return message;
  }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    fail(ErrorKind::invalid_argument, "messages[{}] {}", index_, problem);
  }

  std::string text(const Value& value, std::string_view what) const {
    if (!value.is(Kind::text)) reject(fmt::format("needs a \"{}\" that is a string", what));
    return std::string(value.text());
  }

  /// Some clients number their calls.
  std::string id(const Value& value) const {
    if (!value.is_given()) return "";
    return value.is(Kind::text) ? std::string(value.text()) : to_json_text(sandbox_, value);
  }

  static void read_role(std::string_view role, Message& message) {
    using enum Role;
    message.role = role == "system" || role == "developer" ? system
                   : role == "user"                        ? user
                   : role == "assistant"                   ? assistant
                   : role == "tool"                        ? tool
                                                           : other;
    if (message.role == other) message.other_role = role;
  }

  std::vector<Part> read_content(const Value& content) const {
    if (content.is(Kind::text)) return {{.text = std::string(content.text())}};
    const auto is_part = [&](const Value& item) {
      return item.is(Kind::dict) && field(sandbox_, item, "type").is(Kind::text);
    };
    if (!content.is(Kind::list) || !std::ranges::all_of(content.items(), is_part)) {
      return {{Part::Kind::data, to_json_text(sandbox_, content), content}};
    }
    std::vector<Part> parts;
    for (const Value& item : content.items()) {
      const Value type = field(sandbox_, item, "type");
      parts.push_back(type.text() == "text"
                          ? Part{.text = text(field(sandbox_, item, "text"), "text")}
                          : Part{.kind = Part::Kind::other, .given = item});
      if (type.text() == "image" || type.text() == "video") {
        parts.back().media = {.is_video = type.text() == "video"};
      }
    }
    return parts;
  }

  std::vector<ToolCall> read_calls(const Value& list) const {
    const auto is_object = [](const Value& item) { return item.is(Kind::dict); };
    if (!list.is(Kind::list) || !std::ranges::all_of(list.items(), is_object)) {
      reject("needs \"tool_calls\" that are an array of objects");
    }
    std::vector<ToolCall> calls;
    for (const Value& call : list.items()) {
      const Value inner = field(sandbox_, call, "function");
      const Value& function = inner.is(Kind::dict) ? inner : call;
      calls.push_back({id(field(sandbox_, call, "id")),
                       text(field(sandbox_, function, "name"), "name"),
                       read_arguments(field(sandbox_, function, "arguments"))});
      if (calls.back().name.size() > max_tool_name_bytes) {
        reject(fmt::format("has a call whose name has over {} bytes", max_tool_name_bytes));
      }
    }
    return calls;
  }

  /// Arguments that are no object, as those of a reply that was cut short, are kept as one value.
  Value read_arguments(const Value& given) const {
    if (given.is(Kind::dict)) return given;
    Value object = jinja::make_dict(sandbox_);
    if (!given.is_given() || (given.is(Kind::text) && given.text().empty())) return object;
    try {
      if (given.is(Kind::text)) {
        if (Value parsed = parse_json_value(sandbox_, given.text(), "arguments");
            parsed.is(Kind::dict))
          return parsed;
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they are kept below.
    }
    set_field(sandbox_, object, "incomplete_arguments", given);
    return object;
  }

  jinja::Sandbox& sandbox_;
  size_t index_;
};

}  // namespace

Message Message::of(Role role, std::string text) {
  return {.role = role, .parts = {{.text = std::move(text)}}};
}

bool Message::has_content() const {
  return std::ranges::any_of(
      parts, [](const Part& part) { return part.kind != Part::Kind::text || !part.text.empty(); });
}

void Message::append(Message other, std::string_view gap) {
  if (other.has_content() && has_content()) parts.push_back({.text = std::string(gap)});
  std::ranges::move(other.parts, std::back_inserter(parts));
  std::ranges::move(other.calls, std::back_inserter(calls));
  if (other.reasoning.value_or("").empty()) return;
  if (!reasoning) reasoning.emplace();
  reasoning->append(reasoning->empty() ? "" : gap).append(*other.reasoning);
}

Messages read_messages(jinja::Sandbox& sandbox, const Value& list) {
  Messages messages;
  messages.reserve(list.items().size());
  size_t media = 0;
  for (const Value& given : list.items()) {
    messages.push_back(MessageReader(sandbox, messages.size()).read(given));
    for (Part& part : messages.back().parts) {
      if (part.media) part.media->index = media++;
    }
  }
  return messages;
}

}  // namespace tenon::chat
