#include "core/text/chat/generic_tools.hpp"

#include <utility>

#include <nlohmann/json.hpp>

#include "core/text/chat/json_values.hpp"

namespace tenon::chat {
namespace {

/// A small model needs the tags named in words, and writes a <tool_response> itself if told of one.
/// It seldom opens a reply with a call unless it has seen one behind the word "assistant", hence
/// the few-shot sketch. The plain answer in the middle keeps it from calling at every question.
constexpr std::string_view instructions =
    "You can call these functions:\n<tools>\n{0}</tools>\n\n"
    "To call one, reply with its name and its arguments as JSON between <tool_call> and "
    "</tool_call>, like this:\n{1}\n\n"
    "{2}request that a function fits)\nassistant\n{1}\n\n"
    "{2}question of general knowledge)\nassistant\n{3}\n\n"
    "{2}request that a function fits)\nassistant\n{1}";

constexpr std::string_view call_sketch =
    "<tool_call>\n{\"name\": \"NAME\", \"arguments\": {...}}\n</tool_call>";

}  // namespace

void describe_tools(Messages& messages, const OrderedJson& tools) {
  OrderedJson functions = OrderedJson::array();
  for (const OrderedJson& tool : tools) functions.push_back(tool.value("function", tool));
  std::string list;
  for (const OrderedJson& function : functions) list += function.dump() + '\n';
  Message description = Message::of(
      Role::system, fmt::format(instructions, list, call_sketch, sketched_turn, sketched_answer));

  if (messages.front().role == Role::system) return messages.front().append(std::move(description));
  messages.insert(messages.begin(), std::move(description));
}

void write_calls_as_text(jinja::Sandbox& sandbox, Message& message) {
  for (const ToolCall& call : std::exchange(message.calls, {})) {
    const std::string text =
        fmt::format("<tool_call>\n{{\"name\": {}, \"arguments\": {}}}\n</tool_call>",
                    to_json_text(sandbox, jinja::make_text(sandbox, call.name)),
                    to_json_text(sandbox, call.arguments));
    message.append(Message::of(Role::assistant, text), "\n");
  }
}

}  // namespace tenon::chat
