// Mistral, up to Nemo:  [TOOL_CALLS][{"name": "f", "arguments": {"a": 1}, "id": "a1b2c3d4e"}]

#include "core/support/text.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view opener = "[TOOL_CALLS]";

ReplyRules rules(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  const std::vector<ReplyBuilder::Tool> tools = r.json_tools();
  const Rule id = g.sequence({r.spaced(R"(, "id": ")"), r.call_id(), g.literal("\"")});
  const auto rest = [&](Rule commit) {
    const Rule between = g.sequence({g.literal("\""), commit, r.spaced(R"(, "arguments": )")});
    const Rule call = g.sequence(
        {r.spaced(R"({ "name": ")"), r.any_tool(tools, between), g.optional(id), r.spaced(" }")});
    return g.sequence({r.spaced("[ "), r.several(call, r.spaced(", ")), r.spaced(" ]")});
  };
  return with_tagged_calls(r, {.opener = r.marker(opener),
                               .signal_bytes = "[",
                               .skips_space = true,
                               .rest = rest,
                               .is_last = true});
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, R"([TOOL_CALLS][{"name":"probe")");
}

}  // namespace

const CallSyntax& mistral_list_syntax() {
  static const CallSyntax syntax{is_written_in, rules, {opener}, {}, "[/TOOL_RESULTS]"};
  return syntax;
}

}  // namespace tenon
