// Hermes, Qwen2.5, Qwen3, Granite 4:  <tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>
// Nemotron Nano 2 writes a list of such objects between other tags.

#include "core/support/text.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

ReplyRules rules(ReplyBuilder& r) {
  const std::vector<std::string_view>& tags = r.style().conventions().calls->markers;
  const std::string_view opener = tags[0];
  const std::string_view closer = tags[1];
  Grammar& g = r.grammar();
  const std::vector<ReplyBuilder::Tool> tools = r.json_tools();
  const Rule name_key = r.spaced(R"("name": ")");
  const Rule arguments_key = r.spaced(R"("arguments": )");
  const Rule quote = g.literal("\"");
  const Rule comma = r.spaced(", ");
  const auto rest = [&](Rule commit) {
    std::vector<Rule> name_last;
    name_last.reserve(tools.size());
    for (const auto& [name, call] : tools) {
      name_last.push_back(g.sequence({call, comma, name_key, g.literal(name), quote, commit}));
    }
    // Hermes 2 puts the name last, and SmolLM2 writes a list.
    const Rule members = g.choice(
        {g.sequence(
             {name_key, r.any_tool(tools, g.sequence({quote, commit, comma, arguments_key}))}),
         g.sequence({arguments_key, g.choice(std::move(name_last))})});
    const Rule call = g.sequence({r.spaced("{ "), members, r.spaced(" }")});
    const Rule list = g.sequence({r.spaced("[ "), r.several(call, comma), r.spaced(" ]")});
    return g.sequence({g.choice({call, list}), r.spaced(" "), r.marker(closer)});
  };
  return with_tagged_calls(r, {.opener = r.marker(opener),
                               .signal_bytes = "{[",
                               .skips_space = true,
                               .rest = rest,
                               .result_tag = "<tool_response>"});
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, R"(<tool_call>{"name":"probe","arguments":)");
}

}  // namespace

const CallSyntax& hermes_syntax() {
  static const CallSyntax syntax{is_written_in, rules, {"<tool_call>", "</tool_call>"}};
  return syntax;
}

const CallSyntax& nemotron_syntax() {
  const auto is_listed_in = [](std::string_view prompt) {
    return contains(prompt, R"(<TOOLCALL>[{"name":"probe")");
  };
  static const CallSyntax syntax{is_listed_in, rules, {"<TOOLCALL>", "</TOOLCALL>"}};
  return syntax;
}

}  // namespace tenon
