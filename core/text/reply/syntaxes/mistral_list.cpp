// Mistral, up to Nemo:  [TOOL_CALLS][{"name": "f", "arguments": {"a": 1}, "id": "a1b2c3d4e"}]
// Granite 3 writes such a list behind another tag.

#include "core/support/text.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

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
  return with_tagged_calls(r, {.opener = r.marker(r.style().conventions().calls->markers[0]),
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
  static const CallSyntax syntax{is_written_in, rules, {"[TOOL_CALLS]"}, {}, "[/TOOL_RESULTS]"};
  return syntax;
}

const CallSyntax& granite_syntax() {
  const auto is_tagged_in = [](std::string_view prompt) {
    return contains(prompt, R"(<|tool_call|>[{"name":"probe")");
  };
  static const CallSyntax syntax{
      .is_written_in = is_tagged_in,
      .rules = rules,
      .markers = {"<|tool_call|>"},
      .call_writer =
          "{{ content }}<|tool_call|>"
          "{{ tool_calls | map(attribute='function') | list | tojson }}"};
  return syntax;
}

}  // namespace tenon
