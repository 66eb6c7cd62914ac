// Later Mistral:  [TOOL_CALLS]f[ARGS]{"a": 1}, in some with [CALL_ID] and an id after the name.

#include "core/support/text.hpp"
#include "core/text/chat/tool_limits.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view opener = "[TOOL_CALLS]";
constexpr std::string_view id_tag = "[CALL_ID]";
constexpr std::string_view arguments_tag = "[ARGS]";

ReplyRules rules(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  const std::vector<ReplyBuilder::Tool> tools = r.json_tools();
  const auto rest = [&](Rule commit) {
    const Rule id = g.optional(g.sequence({r.marker(id_tag), commit, r.call_id()}));
    const Rule between = g.sequence({id, r.marker(arguments_tag), commit, r.spaced(" ")});
    return g.sequence({r.spaced(" "), r.any_tool(tools, between)});
  };
  return with_tagged_calls(
      r, {.opener = r.marker(opener), .signal_bytes = tool_name_characters, .rest = rest});
}

bool is_written_in(std::string_view prompt) { return contains(prompt, "[TOOL_CALLS]probe["); }

}  // namespace

const CallSyntax& mistral_names_syntax() {
  static const CallSyntax syntax{
      is_written_in, rules, {opener, id_tag, arguments_tag}, {}, "[/TOOL_RESULTS]"};
  return syntax;
}

}  // namespace tenon
