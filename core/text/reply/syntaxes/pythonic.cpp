// LFM2 and LFM2.5:  <|tool_call_start|>[f(a='x', b=[1, 2]), g()]<|tool_call_end|>

#include "core/support/text.hpp"
#include "core/text/reply/python_notation.hpp"
#include "core/text/reply/raw_arguments.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view opener = "<|tool_call_start|>";
constexpr std::string_view closer = "<|tool_call_end|>";

/// The first templates put quotes around a string, and escape nothing in it. A model that learnt
/// from them may do the same, so a string that is not valid Python is read as it stands.
class UnescapedStrings final : public Notation {
 public:
  explicit UnescapedStrings(ReplyBuilder& reply)
      : Notation(reply.grammar(), Coverage::complete),
        r_(reply),
        raw_(reply.grammar()),
        also_(reply.control_token_in_string(closer)),
        cost_(reply.grammar().score(cost(Tier::spelling, 1))),
        any_string_(in_either_quote({})) {}

  Rule string(const StringSet& strings) override {
    const bool is_any = strings.is_open_ended() && strings.length.min == 0;
    return is_any ? any_string_ : in_either_quote(strings);
  }

 private:
  Rule in_either_quote(const StringSet& strings) {
    Grammar& g = grammar();
    const Rule contents = raw_.contents(strings, also_);
    const auto quoted = [&](const char* text) {
      const Rule quote = g.sequence({r_.mark(Label::syntax, "\""), g.literal(text)});
      return g.sequence({quote, r_.mark(Label::string), contents, quote});
    };
    return g.last_resort(g.sequence({cost_, g.choice({quoted("'"), quoted("\"")})}));
  }

  ReplyBuilder& r_;
  StringRules raw_;
  Rule also_;
  Rule cost_;
  Rule any_string_;
};

/// Of a string that has just been read as Python. With a real line end in it, it is none.
Cost cost_of_line_end(const Reading& reading) {
  size_t key = reading.mark_count() - 1;
  while (static_cast<Label>(reading.mark(key).label) != Label::key) --key;
  const std::string_view text = reading.text.substr(reading.mark(key + 1).position);
  return cost(Tier::spelling, contains(text, "\n") && contains(text, "\\") ? 2 : 0);
}

/// Keyword arguments, from behind the opening parenthesis. Each is Python or JSON.
class Keywords final : public Notation {
 public:
  explicit Keywords(ReplyBuilder& reply)
      : Notation(reply.grammar(), Coverage::complete),
        r_(reply),
        g_(reply.grammar()),
        keys_(reply, U" \n,()[]'\"", U"="),
        python_(make_python_notation(reply, Controls::as_they_are)),
        json_(g_, Coverage::complete, r_.control_token_in_string()),
        unescaped_(reply),
        line_end_cost_(g_.score(cost_of_line_end)),
        equals_(g_.sequence({g_.literal("="), r_.counting_key()})),
        comma_(g_.choice(
            {g_.literal(", "), g_.sequence({r_.spaced(", "), g_.score(cost(Tier::spelling, 1))})})),
        end_(g_.sequence({r_.mark(Label::syntax, "}"), g_.literal(")"),
                          g_.score(cost(Tier::arguments, cost_of_value))})) {}

  Notation& keys() override { return keys_; }
  Rule separator() override { return g_.sequence({r_.mark(Label::syntax, ", "), comma_}); }
  Rule object(Rule entries) override {
    return g_.sequence({r_.mark(Label::syntax, "{"), entries, end_});
  }

  Rule entry(Rule key, const ValueRules& value) override {
    constexpr Types spelled_otherwise = types::null | types::boolean | types::array | types::object;
    const bool escapes = r_.style().conventions().escapes_strings;
    const Rule python = value(types::string, *python_);
    const Rule string =
        escapes
            ? python
            : g_.choice({g_.sequence({python, line_end_cost_}), value(types::string, unescaped_)});
    const Rule any = g_.choice(
        {string, value(types::all & ~types::string, *python_), value(spelled_otherwise, json_)});
    return g_.sequence({key, equals_, r_.mark(Label::json), any, r_.mark(Label::syntax)});
  }

 private:
  ReplyBuilder& r_;
  Grammar& g_;
  RawKeys keys_;
  std::unique_ptr<Notation> python_;
  Notation json_;
  UnescapedStrings unescaped_;
  Rule line_end_cost_;
  Rule equals_;
  Rule comma_;
  Rule end_;
};

/// A call that the request does not allow is dropped, with all that follows it. Masking its comma
/// would mask the token `'),` too, and so keep the model inside the last string.
Rule excess(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  if (r.options().is_single_call) return g.sequence({r.mark(Label::overrun), g.literal(",")});
  return g.sequence(
      {r.mark(Label::overrun), r.spaced(", "), r.barred_name(), g.literal("("), r.any_text()});
}

ReplyRules rules(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  Keywords keywords(r);
  const std::vector<ReplyBuilder::Tool> tools = r.compile_tools({&keywords});
  const Rule further = g.repeat(g.sequence({r.spaced(", "), r.any_tool(tools, g.literal("("))}),
                                {0, r.options().is_single_call ? 0 : unbounded});
  const Rule closing = g.sequence({r.spaced(" ]"), r.marker(closer)});
  const auto rest = [&](Rule commit) {
    const bool is_draft = commit == Grammar::nothing;
    return g.sequence({r.spaced("[ "), r.any_tool(tools, g.sequence({g.literal("("), commit})),
                       further, is_draft ? closing : g.choice({closing, excess(r)})});
  };
  return with_tagged_calls(r, {.opener = r.marker(opener), .signal_bytes = "[", .rest = rest});
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, "<|tool_call_start|>[probe(");
}

constexpr std::string_view call_writer =
    "{{ content }}<|tool_call_start|>[{% for call in tool_calls %}{{ call.function.name }}("
    "{% for key, value in call.function.arguments | items %}"
    "{{ key }}={{ value if value is none or value is boolean else value | tojson }}"
    "{{ '' if loop.last else ', ' }}{% endfor %}){{ '' if loop.last else ', ' }}{% endfor %}"
    "]<|tool_call_end|>";

}  // namespace

const CallSyntax& pythonic_syntax() {
  static const CallSyntax syntax{.is_written_in = is_written_in,
                                 .rules = rules,
                                 .markers = {opener, closer},
                                 .call_writer = call_writer};
  return syntax;
}

}  // namespace tenon
