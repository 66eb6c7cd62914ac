// DeepSeek V3.2 and later, with any number of invocations in one block. D stands for ｜DSML｜.
//
//   <Dtool_calls><Dinvoke name="f"><Dparameter name="a" string="true">VALUE</Dparameter></Dinvoke>
//   </Dtool_calls>
//
// V3.2 calls the block `function_calls`. V4.1 calls it `calls`, and puts a space behind each D.

#include <fmt/core.h>

#include "core/support/text.hpp"
#include "core/text/reply/tagged_parameters.hpp"

namespace tenon {
namespace {

constexpr std::string_view dsml = "｜DSML｜";

struct Dialect {
  const char* space;
  const char* block;
  std::string_view result_close;
};

constexpr Dialect function_calls{"", "function_calls", "</function_results>"};
constexpr Dialect tool_calls{"", "tool_calls"};
constexpr Dialect spaced_calls{" ", "calls"};

template <const Dialect& dialect>
const CallSyntax& syntax_of() {
  const auto is_written_in = [](std::string_view prompt) {
    return contains(prompt, fmt::format(R"(<{0}{1}><{0}invokename="probe">)", dsml, dialect.block));
  };
  const auto rules = [](ReplyBuilder& r) {
    const std::string prefix = r.style().marker(dsml) + dialect.space;
    const std::string tag = prefix + dialect.block + ">";
    return with_invocation_blocks(
        r, {.opener = "<" + tag, .closer = "</" + tag, .prefix = prefix, .states_types = true});
  };
  static const CallSyntax syntax{is_written_in, rules, {dsml}, {}, dialect.result_close};
  return syntax;
}

}  // namespace

const CallSyntax& dsml_function_syntax() { return syntax_of<function_calls>(); }
const CallSyntax& dsml_tool_syntax() { return syntax_of<tool_calls>(); }
const CallSyntax& dsml_spaced_syntax() { return syntax_of<spaced_calls>(); }

}  // namespace tenon
