// GLM-4.5 and later:  <tool_call>f<arg_key>a</arg_key><arg_value>VALUE</arg_value></tool_call>

#include "core/support/text.hpp"
#include "core/text/chat/tool_limits.hpp"
#include "core/text/reply/raw_arguments.hpp"
#include "core/text/reply/reply_outline.hpp"
#include "core/text/reply/tagged_parameters.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view opener = "<tool_call>";
constexpr std::string_view closer = "</tool_call>";
constexpr std::string_view key_open = "<arg_key>";
constexpr std::string_view key_close = "</arg_key>";
constexpr std::string_view value_open = "<arg_value>";
constexpr std::string_view value_close = "</arg_value>";

ReplyRules rules(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  const TaggedTools tagged = compile_tagged_tools(
      r, {.key_open = r.style().marker(key_open),
          .key_to_value = g.sequence({r.marker(key_close), r.gap(), r.marker(value_open)}),
          .value_close = r.style().marker(value_close),
          .call_close = r.style().marker(closer)});
  // Nothing ends a name but the next tag, so there is no place for `commit`.
  const auto rest = [&](Rule commit) {
    const Rule call = r.any_tool(tagged.with(commit), Grammar::nothing);
    if (commit == Grammar::nothing || !r.options().is_single_call) return call;
    return g.sequence({call, g.optional(excess_call(r, r.marker(opener), Grammar::nothing))});
  };
  const Rule barred =
      g.sequence({r.barred_name(), r.any_text(), r.marker(closer), g.score(cost_of_call_end)});
  return with_tagged_calls(r, {.opener = r.marker(opener),
                               .signal_bytes = tool_name_characters,
                               .rest = rest,
                               .rest_after_call = g.sequence({Grammar::cut, rest(Grammar::cut)}),
                               .barred_rest = barred,
                               .cost_of_text_after = tagged.cost_of_text_after,
                               .has_raw_strings = true,
                               .result_tag = "<tool_response>"});
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, "<tool_call>probe<arg_key>key");
}

}  // namespace

const CallSyntax& glm_syntax() {
  static const CallSyntax syntax{is_written_in,
                                 rules,
                                 {opener, closer, key_open, key_close, value_open, value_close},
                                 {"<|observation|>"}};
  return syntax;
}

}  // namespace tenon
