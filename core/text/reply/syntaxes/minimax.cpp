// MiniMax M2, with any number of invocations in one block:
//
//   <minimax:tool_call><invoke name="f"><parameter name="a">VALUE</parameter></invoke>
//   </minimax:tool_call>

#include "core/support/text.hpp"
#include "core/text/reply/tagged_parameters.hpp"

namespace tenon {
namespace {

constexpr std::string_view opener = "<minimax:tool_call>";
constexpr std::string_view closer = "</minimax:tool_call>";

ReplyRules rules(ReplyBuilder& r) {
  return with_invocation_blocks(r, {r.style().marker(opener), r.style().marker(closer)});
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
