#include "host/server/openai/response_input.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "host/server/jobs/fields.hpp"
#include "host/server/jobs/media_fields.hpp"
#include "host/server/jobs/reasoning_fields.hpp"
#include "host/server/openai/custom_tool.hpp"
#include "host/server/openai/requests.hpp"

namespace tenon::server::openai {
namespace {

/// What a provider's own tools did, in a history that began there. The tools are left out too.
constexpr auto hosted_items = std::to_array<std::string_view>(
    {"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call",
     "mcp_list_tools", "mcp_call", "mcp_approval_request", "mcp_approval_response",
     "tool_search_call", "clock_call", "clock_call_output", "reasoning_deadline"});

/// A reply's reasoning, text and calls come back as items of their own, and make one turn again.
ChatMessage& assistant_turn(Chat& chat) {
  if (chat.messages.empty() || chat.messages.back().role != Role::assistant) {
    chat.messages.push_back({Role::assistant});
  }
  return chat.messages.back();
}

void read_message(Members& item, Chat& chat) {
  ChatMessage message{read_role(item.take("role"))};
  const Field content = item.take("content");
  item.ignore({"phase"});
  if (message.role == Role::system) {
    std::optional<std::string> text = read_system_text(content);
    if (text) chat.messages.push_back({Role::system, std::move(*text)});
    return;
  }
  read_content(content, message);
  if (message.role == Role::assistant && message.attachments.empty()) {
    // Text that follows a call is still part of that call's turn.
    ChatMessage& turn = assistant_turn(chat);
    if (turn.content.empty() || !turn.calls.empty()) {
      return append_paragraph(turn.content, message.content);
    }
  }
  chat.messages.push_back(std::move(message));
}

void read_reasoning(Members& item, Chat& chat) {
  const Field content = item.take("content");
  const Field summary = item.take("summary");
  const Field opaque = item.take("encrypted_content");
  std::string text;
  if (content && content.size() > 0) {
    text = read_text(content, "\n\n");
  } else if (opaque && opaque.string().starts_with(opaque_reasoning_prefix)) {
    text = opaque.string().substr(opaque_reasoning_prefix.size());
  } else {
    if (opaque) opaque.report_as_ignored();
    if (summary) text = read_text(summary, "\n\n");
  }
  if (text.empty()) return;
  std::optional<std::string>& reasoning = assistant_turn(chat).reasoning;
  append_paragraph(reasoning ? *reasoning : reasoning.emplace(), text);
}

/// A call of a tool that OpenAI defines and the client runs becomes that of a function.
void read_call(Members& item, std::string_view tool, Chat& chat) {
  ToolCall call{item.take("call_id").string(), std::string(tool)};
  if (tool == "function") {
    call.name = read_tool_name(item);
    call.arguments = item.take("arguments").string();
  } else if (tool == "custom_tool") {
    call.name = read_tool_name(item);
    call.arguments = custom_tool_arguments(item.take("input").string());
  } else {
    call.arguments = item.take(tool == "apply_patch" ? "operation" : "action").source();
  }
  item.ignore({"async", "caller", "parsed_arguments"});
  assistant_turn(chat).calls.push_back(std::move(call));
}

void read_output(Members& item, std::string_view tool, Chat& chat) {
  const Field output = item.take("output");
  ChatMessage result{.role = Role::tool, .call_id = read_optional_string(item.take("call_id"))};
  if (tool == "local_shell" && result.call_id.empty()) result.call_id = item.take("id").string();
  if (tool == "shell") {
    result.content = output.compact();
  } else if (tool == "apply_patch") {
    result.content = item.take("status").string();
    append_paragraph(result.content, read_optional_string(output));
  } else {
    read_content(output, result);
  }
  item.ignore({"caller", "name", "namespace", "max_output_length"});
  chat.messages.push_back(std::move(result));
}

/// False unless `type` is that of a call, or of its output.
bool read_tool_item(Members& item, std::string_view type, Chat& chat) {
  for (const std::string_view tool :
       {"function", "custom_tool", "shell", "local_shell", "apply_patch"}) {
    if (!type.starts_with(tool)) continue;
    const std::string_view rest = type.substr(tool.size());
    if (rest != "_call" && rest != "_call_output") return false;
    rest == "_call" ? read_call(item, tool, chat) : read_output(item, tool, chat);
    return true;
  }
  return false;
}

void read_item(const Field& field, Chat& chat, ToolReader& tools) {
  Members item(field);
  const Field given = item.take("type");
  const std::string type = given ? given.string() : "message";
  if (std::ranges::count(hosted_items, type) > 0) {
    field.report_as_ignored(type);
    return;
  }
  if (type == "message") {
    read_message(item, chat);
  } else if (type == "reasoning") {
    read_reasoning(item, chat);
  } else if (type == "additional_tools" || type == "tool_search_output") {
    tools.read(item.take("tools"), true);
    item.ignore({"role", "call_id", "execution"});
  } else if (type == "configuration_update") {
    read_reasoning_object(item.take("reasoning"), chat);
    if (const Field text = item.take("text")) read_format(text.member("format"), chat.reply);
    item.expect_off("tools", {"{}"});
  } else if (type == "current_time_reminder") {
    chat.messages.push_back(
        {Role::system, "The current time is " + item.take("current_time").string()});
  } else if (type == "item_reference") {
    refuse_value(given, "nothing is stored: send the item itself");
  } else if (!read_tool_item(item, type, chat)) {
    refuse_value(given, "only messages, reasoning, tool calls and their outputs are supported");
  }
  item.ignore({"id", "status"});
  item.finish();
}

}  // namespace

void read_input(const Field& input, Chat& chat, ToolReader& tools) {
  if (input.is_string()) return chat.messages.push_back({Role::user, input.string()});
  if (!input.is_array() || input.size() == 0)
    input.reject("a string, or an array of at least one item");
  for (size_t i = 0; i < input.size(); ++i) read_item(input.item(i), chat, tools);
}

}  // namespace tenon::server::openai
