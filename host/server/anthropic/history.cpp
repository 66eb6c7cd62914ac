#include "host/server/anthropic/history.hpp"

#include <utility>

#include "host/server/anthropic/tools.hpp"
#include "host/server/jobs/dialect.hpp"
#include "host/server/jobs/fields.hpp"
#include "host/server/jobs/media_fields.hpp"
#include "host/server/jobs/reasoning_fields.hpp"

namespace tenon::server::anthropic {
namespace {

/// What Anthropic's own tools and fallbacks did, in a history that began there, and reasoning that
/// only its maker can read.
bool is_providers_record(const std::string& type) {
  return type.ends_with("_tool_use") || type.ends_with("_tool_result") ||
         type == "mcp_tool_listing" || type == "fallback" || type == "redacted_thinking";
}

std::string read_document(Members& block) {
  std::string text = read_optional_string(block.take("title"));
  append_paragraph(text, read_optional_string(block.take("context")));
  const Field source = block.take("source");
  const Field type = source.member("type");
  if (type.string() != "text" && type.string() != "content") {
    refuse_value(type, "only a document of text is supported");
  }
  append_paragraph(text,
                   read_text(source.member(type.string() == "text" ? "data" : "content"), "\n\n"));
  return text;
}

/// A block that stands for text, in a message or in a result.
std::string read_text_block(const Field& field) {
  Members block(field);
  const std::string type = block.take("type").string();
  std::string text;
  if (type == "document") {
    text = read_document(block);
  } else if (type == "search_result") {
    text = block.take("title").string() + '\n' + block.take("source").string();
    append_paragraph(text, read_text(block.take("content"), "\n\n"));
  } else if (type == "tool_reference") {
    text = fmt::format("The tool {} is available.", block.take("tool_name").string());
  } else if (type == "compaction") {
    text = read_optional_string(block.take("content"));
    block.expect_off("tool_changes", {"[]"});
  } else {
    return read_text_part(field);
  }
  block.ignore({"cache_control"});
  block.finish();
  return text;
}

/// Texts are set apart as paragraphs, unless an image does that already.
void read_content_block(const Field& field, ChatMessage& message) {
  if (read_media_part(field, message)) return;
  const std::string text = read_text_block(field);
  if (!message.attachments.empty() && message.attachments.back().offset == message.content.size()) {
    message.content += text;
  } else {
    append_paragraph(message.content, text);
  }
}

void read_thinking(Members& block, ChatMessage& message) {
  std::string text = block.take("thinking").string();
  const std::string signature = read_optional_string(block.take("signature"));
  if (text.empty() && signature.starts_with(opaque_reasoning_prefix)) {
    text = signature.substr(opaque_reasoning_prefix.size());
  }
  append_paragraph(message.reasoning ? *message.reasoning : message.reasoning.emplace(), text);
}

ToolCall read_tool_use(Members& block) {
  const Field input = block.take("input");
  if (!input.is_object()) input.reject("an object");
  block.ignore({"caller", "toolset_name"});
  return {block.take("id").string(), block.take("name").string(), std::string(input.source())};
}

ChatMessage read_result(Members& block) {
  ChatMessage result{.role = Role::tool, .call_id = block.take("tool_use_id").string()};
  const Field content = block.take("content");
  if (content.is_string()) result.content = content.string();
  for (size_t i = 0; content && !content.is_string() && i < content.size(); ++i) {
    read_content_block(content.item(i), result);
  }
  const bool has_failed = block.take("status").equals(R"("failed")");
  if (block.take("is_error").flag() || has_failed) {
    constexpr std::string_view mark = "Error: ";
    result.content.insert(0, mark);
    for (Attachment& attachment : result.attachments) attachment.offset += mark.size();
  }
  block.ignore({"toolset_name"});
  return result;
}

/// A result becomes a message of `chat`. Any other block adds to `message`.
void read_block(const Field& field, ChatMessage& message, Chat& chat, ToolList& tools) {
  Members block(field);
  const Field type = block.take("type");
  const std::string name = type.string();
  const auto expect_role = [&](Role role, std::string_view owner) {
    if (message.role != role) refuse_value(type, fmt::format("only {} message may hold it", owner));
  };
  if (name == "thinking" || name == "tool_use") {
    expect_role(Role::assistant, "an assistant's");
    name == "thinking" ? read_thinking(block, message)
                       : message.calls.push_back(read_tool_use(block));
  } else if (name == "tool_result") {
    expect_role(Role::user, "a user's");
    chat.messages.push_back(read_result(block));
  } else if (name == "tool_addition" || name == "tool_removal") {
    read_tool_change(block.take("tool"), name == "tool_addition", tools);
  } else if (is_providers_record(name)) {
    field.report_as_ignored(name);
    return;
  } else {
    return read_content_block(field, message);
  }
  block.ignore({"cache_control"});
  block.finish();
}

void read_message(const Field& field, bool precedes_user, Chat& chat, ToolList& tools) {
  Members members(field);
  ChatMessage message{
      static_cast<Role>(read_choice(members.take("role"), {"system", "user", "assistant"}))};
  const bool is_system = message.role == Role::system;
  const Field content = members.take("content");
  if (content.is_string()) {
    message.content = content.string();
  } else if (!content.is_array() && (content || !is_system)) {
    content.reject("a string, or an array of blocks");
  }
  const size_t before = chat.messages.size();
  for (size_t i = 0; content.is_array() && i < content.size(); ++i) {
    read_block(content.item(i), message, chat, tools);
  }
  if (is_system) {
    read_output_config(members.take("output_config"), chat);
    const Field expiry = members.take("clear_at");
    if (expiry && read_choice(expiry, {"never", "next_user_message"}) == 1 && precedes_user) {
      message = {Role::system};
    }
  }
  for (const std::string_view key : {"tool_calls", "images"}) members.expect_off(key, {"[]"});
  members.ignore({"cache_control"});
  members.finish();
  const bool held_nothing = message.is_empty() && (is_system || chat.messages.size() > before);
  if (!held_nothing) chat.messages.push_back(std::move(message));
}

}  // namespace

void read_history(const Field& messages, Chat& chat, ToolList& tools) {
  if (messages.size() == 0) messages.reject("an array of at least one message");
  size_t last_user = messages.size() - 1;
  while (last_user > 0 && !messages.item(last_user).member("role").equals(R"("user")")) --last_user;
  for (size_t i = 0; i < messages.size(); ++i) {
    read_message(messages.item(i), i < last_user, chat, tools);
  }
}

void read_output_config(const Field& field, Chat& chat) {
  if (!field) return;
  Members config(field);
  read_output_format(config.take("format"), chat.reply);
  // Here an effort does not switch thinking on.
  const std::optional<bool> thinking = chat.thinking;
  read_effort(config.take("effort"), chat);
  chat.thinking = thinking;
  config.ignore_hints({"task_budget"});
  config.finish();
}

void read_output_format(const Field& field, api::ReplyOptions& reply) {
  if (!field) return;
  Members format(field);
  read_choice(format.take("type"), {"json_schema"});
  reply.json_schema = read_schema(format.take("schema"));
  format.finish();
}

}  // namespace tenon::server::anthropic
