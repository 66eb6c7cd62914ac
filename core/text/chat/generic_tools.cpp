#include "core/text/chat/generic_tools.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/support/text.hpp"
#include "core/text/chat/json_values.hpp"

namespace tenon::chat {
namespace {

/// A small model needs the tags named in words, and writes a <tool_response> itself if told of one.
constexpr std::string_view instructions =
    "You can call these functions:\n<tools>\n{}</tools>\n\n"
    "To call one, reply with its name and its arguments as JSON between <tool_call> and "
    "</tool_call>, like this:\n<tool_call>\n{{\"name\": \"NAME\", \"arguments\": {{...}}}}\n"
    "</tool_call>";

constexpr const char* examples_note =
    "The chat begins with a few examples, which the user did not write.";

struct Example {
  std::string_view question;
  std::string_view reply;
};

/// A small model imitates earlier turns far more than it follows instructions. The call shows real
/// arguments, and the plain answers keep the model from calling a tool for every question. Their
/// number and order set that balance: measure a change with tests/benchmarks/generic_tools.py.
constexpr auto fixed_examples = std::to_array<Example>({
    {"Is there a flight to Lima?",
     "<tool_call>\n{\"name\": \"find_flight\", \"arguments\": {\"to\": \"Lima\"}}\n</tool_call>"},
    {"Good morning!", "Good morning! How can I help?"},
    {"What is the capital of Japan?", "The capital of Japan is Tokyo."},
    {"How do I remove a coffee stain?", "Rinse it with cold water, then wash it with soap."},
    {"What does 'ample' mean?", "It means more than enough."},
    {"Who painted the Mona Lisa?", "Leonardo da Vinci painted it."},
});

constexpr size_t most_tool_examples = 3;

/// Null if there is none.
const OrderedJson& member(const OrderedJson& object, const char* key) {
  static const OrderedJson null;
  return object.contains(key) ? object[key] : null;
}

/// The start of a tool's description, which may run to pages.
std::string_view summary_of(const OrderedJson& function) {
  constexpr size_t most_bytes = 200;
  const OrderedJson& description = member(function, "description");
  if (!description.is_string()) return "";
  std::string_view line = trim(description.get_ref<const std::string&>());
  line = line.substr(0, line.find('\n'));
  return line.size() <= most_bytes ? line : trim(line.substr(0, line.rfind(' ', most_bytes) + 1));
}

/// It has no arguments, since a model would copy placeholders. The constraint asks for real ones.
Message example_call(jinja::Sandbox& sandbox, const std::string& name) {
  Message call{.role = Role::assistant,
               .calls = {{.name = name, .arguments = jinja::make_dict(sandbox)}}};
  write_calls_as_text(sandbox, call);
  return call;
}

Messages example_turns(jinja::Sandbox& sandbox, const OrderedJson& functions) {
  Messages turns;
  for (const auto& [question, reply] : fixed_examples) {
    turns.push_back(Message::of(Role::user, std::string(question)));
    turns.push_back(Message::of(Role::assistant, std::string(reply)));
  }
  for (size_t i = 0; i < std::min(functions.size(), most_tool_examples); ++i) {
    const OrderedJson& function = functions[i];
    if (!member(function, "name").is_string()) continue;
    turns.push_back(Message::of(
        Role::user, fmt::format("How do you reply if I need this? {}", summary_of(function))));
    turns.push_back(example_call(sandbox, function["name"]));
  }
  return turns;
}

}  // namespace

void describe_tools(jinja::Sandbox& sandbox, Messages& messages, const OrderedJson& tools) {
  OrderedJson functions = OrderedJson::array();
  for (const OrderedJson& tool : tools) functions.push_back(tool.value("function", tool));
  std::string list;
  for (const OrderedJson& function : functions) list += function.dump() + '\n';
  Message description = Message::of(Role::system, fmt::format(instructions, list));

  const auto first_turn = std::ranges::find_if(
      messages, [](const Message& message) { return message.role != Role::system; });
  // An assistant that speaks first would seem to go on from the last example.
  if (first_turn != messages.end() && first_turn->role == Role::user) {
    description.append(Message::of(Role::system, examples_note));
    const Messages examples = example_turns(sandbox, functions);
    messages.insert(first_turn, examples.begin(), examples.end());
  }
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
