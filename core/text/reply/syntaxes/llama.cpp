// Llama 3.1 to 3.3:  {"name": "f", "parameters": {"a": 1}}, at the start of a reply. It has no tag,
// so a tool's name and the key after it must tell a call from an answer in JSON.

#include "core/support/text.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

ReplyRules rules(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  const Rule head = g.sequence(
      {r.spaced("{ "), g.optional(r.spaced(R"("type": "function", )")), r.spaced(R"("name": ")")});
  const Rule key = g.choice({r.spaced(R"(", "parameters")"), r.spaced(R"(", "arguments")")});
  const Rule call =
      g.sequence({head, r.any_tool(r.json_tools(), g.sequence({key, Grammar::cut, r.spaced(": ")})),
                  r.spaced(" }")});
  const Rule calls = r.several(call, g.sequence({g.optional(g.literal(";")), r.spaced(" ")}));

  std::vector<Rule> barred;
  for (const std::string& name : r.contents().barred_tools) {
    if (r.is_free()) barred.push_back(g.literal(name));
  }
  // <|python_tag|> may come first.
  const Rule before = g.sequence(
      {r.mark(Label::syntax), r.blank(), g.optional(g.literal({&ChatStyle::control_byte, 1}))});
  const Rule body = g.choice(
      {r.answer(), g.sequence({before, calls, r.gap(), r.end()}),
       g.sequence({before, head, g.choice(std::move(barred)), g.literal("\""), Grammar::ban})});
  ReplyRules all = with_reasoning(r, body);
  if (r.may_answer()) all.from_text = r.answer();
  return all;
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, R"({"name":"probe","parameters":{"key")");
}

}  // namespace

const CallSyntax& llama_syntax() {
  static const CallSyntax syntax{
      .is_written_in = is_written_in, .rules = rules, .handovers = {"<|eom_id|>"}};
  return syntax;
}

}  // namespace tenon
