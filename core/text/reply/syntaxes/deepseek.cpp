// DeepSeek V3.1, with any number of calls between <｜tool▁calls▁begin｜> and <｜tool▁calls▁end｜>:
//
//   <｜tool▁call▁begin｜>f<｜tool▁sep｜>{"a": 1}<｜tool▁call▁end｜>
//
// V3 and R1 write the word `function` in place of the name, and then the name and a fenced block.

#include <fmt/core.h>

#include "core/support/text.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view opener = "<｜tool▁calls▁begin｜>";
constexpr std::string_view call_open = "<｜tool▁call▁begin｜>";
constexpr std::string_view separator = "<｜tool▁sep｜>";
constexpr std::string_view call_close = "<｜tool▁call▁end｜>";
constexpr std::string_view closer = "<｜tool▁calls▁end｜>";

ReplyRules rules(ReplyBuilder& r) {
  const std::vector<ReplyBuilder::Tool> tools = r.json_tools();
  const auto call = [&](Rule commit) {
    return r.any_tool(tools, r.grammar().sequence({r.marker(separator), commit, r.gap()}));
  };
  return with_call_section(r, {opener, call_open, call_close, closer, call});
}

ReplyRules fenced_rules(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  const std::vector<ReplyBuilder::Tool> tools = r.json_tools();
  const auto call = [&](Rule commit) {
    const Rule fence = g.sequence({g.literal("\n`"), commit, g.literal("``json\n")});
    return g.sequence({g.literal("function"), r.marker(separator), r.any_tool(tools, fence),
                       r.gap(), g.literal("```")});
  };
  return with_call_section(r, {opener, call_open, call_close, closer, call});
}

/// The prompt for tools that V3.1's model card prescribes. `sketch` is what a call's tags enclose.
std::string tool_lister(std::string_view sketch) {
  constexpr std::string_view tools =
      R"({{ '## Tools\nYou have access to the following tools:\n\n' }})"
      R"({% for tool in tools %}{% set f = tool.function or tool %}### {{ f.name }})"
      R"({{ '\nDescription: ' }}{{ f.description }}{{ '\n\nParameters: ' }})"
      R"({{ (f.parameters or {}) | tojson }}{{ '\n\n' }}{% endfor %})";
  const std::string rules =
      fmt::format(R"(IMPORTANT: ALWAYS adhere to this exact format for tool use:\n)"
                  R"({}{}{}{}{{additional_tool_calls}}{}\n\nWhere:\n)"
                  R"(- `tool_call_name` must be an exact match to one of the available tools\n)"
                  R"(- `tool_call_arguments` must be valid JSON that strictly follows the tool's )"
                  R"(Parameters Schema\n)"
                  R"(- For multiple tool calls, chain them directly without separators or spaces)",
                  opener, call_open, sketch, call_close, closer);
  return fmt::format(R"({{% set listing %}}{}{{{{ "{}" }}}}{{% endset %}})", tools, rules);
}

}  // namespace

const CallSyntax& deepseek_syntax() {
  const auto is_written_in = [](std::string_view prompt) {
    return contains(prompt, R"(probe<｜tool▁sep｜>{"key")");
  };
  static const CallSyntax syntax{
      .is_written_in = is_written_in,
      .rules = rules,
      .markers = {opener, call_open, separator, call_close, closer},
      .result_close = "<｜tool▁output▁end｜>",
      .tool_lister = tool_lister("tool_call_name<｜tool▁sep｜>tool_call_arguments")};
  return syntax;
}

const CallSyntax& deepseek_fenced_syntax() {
  const auto is_written_in = [](std::string_view prompt) {
    return contains(prompt, R"(function<｜tool▁sep｜>probe```json{"key")");
  };
  static const CallSyntax syntax{
      .is_written_in = is_written_in,
      .rules = fenced_rules,
      .markers = {opener, call_open, separator, call_close, closer},
      .result_close = "<｜tool▁outputs▁end｜>",
      .tool_lister = tool_lister(
          R"(function<｜tool▁sep｜>tool_call_name\n```json\ntool_call_arguments\n```)")};
  return syntax;
}

}  // namespace tenon
