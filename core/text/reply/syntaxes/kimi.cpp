// Kimi K2, with any number of calls in one section. The number is the model's own for the call.
//
//   <|tool_calls_section_begin|><|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>
//   {"a": 1}<|tool_call_end|><|tool_calls_section_end|>

#include "core/support/text.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view opener = "<|tool_calls_section_begin|>";
constexpr std::string_view call_open = "<|tool_call_begin|>";
constexpr std::string_view arguments_tag = "<|tool_call_argument_begin|>";
constexpr std::string_view call_close = "<|tool_call_end|>";
constexpr std::string_view closer = "<|tool_calls_section_end|>";

ReplyRules rules(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  const std::vector<ReplyBuilder::Tool> tools = r.json_tools();
  const Rule number = g.sequence({g.literal(":"), g.repeat(g.range('0', '9'), {1, 9})});
  const auto call = [&](Rule commit) {
    const Rule between = g.sequence({number, r.gap(), r.marker(arguments_tag), commit, r.gap()});
    return g.sequence({r.gap(), g.literal("functions."), r.any_tool(tools, between)});
  };
  return with_call_section(r, {opener, call_open, call_close, closer, call});
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, R"(<|tool_call_argument_begin|>{"key")");
}

}  // namespace

const CallSyntax& kimi_syntax() {
  static const CallSyntax syntax{
      is_written_in, rules, {opener, call_open, arguments_tag, call_close, closer}};
  return syntax;
}

}  // namespace tenon
