// MiniMax M2, with any number of invocations in one block:
//
//   <minimax:tool_call><invoke name="f"><parameter name="a">VALUE</parameter></invoke>
//   </minimax:tool_call>

#include "core/support/text.hpp"
#include "core/text/reply/reply_outline.hpp"
#include "core/text/reply/tagged_parameters.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view opener = "<minimax:tool_call>";
constexpr std::string_view closer = "</minimax:tool_call>";

ReplyRules rules(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  const TaggedTools tagged = compile_invoked_tools(r, "");
  const Rule closing =
      g.choice({g.sequence({r.gap(), r.marker(closer)}), excess_invocation(r, "")});
  const auto rest = [&](Rule commit) {
    const Rule further = g.sequence({r.gap(), invocation(r, tagged.with(commit), "")});
    const bool is_draft = commit == Grammar::nothing;
    return g.sequence({invocation(r, tagged.with(commit), "", commit),
                       g.repeat(further, {0, r.options().is_single_call ? 0 : unbounded}),
                       is_draft ? g.sequence({r.gap(), r.marker(closer)}) : closing});
  };
  return with_tagged_calls(r, {.opener = r.marker(opener),
                               .signal_bytes = "<",
                               .signal_text = "invoke",
                               .skips_space = true,
                               .rest = rest,
                               .cost_of_text_after = tagged.cost_of_text_after,
                               .has_raw_strings = true});
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, R"(<minimax:tool_call><invokename="probe">)");
}

}  // namespace

const CallSyntax& minimax_syntax() {
  static const CallSyntax syntax{is_written_in, rules, {opener, closer}};
  return syntax;
}

}  // namespace tenon
