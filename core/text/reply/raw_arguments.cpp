#include "core/text/reply/raw_arguments.hpp"

#include "core/support/error.hpp"
#include "core/text/chat/json_values.hpp"
#include "core/text/jinja/printing.hpp"

namespace tenon {

using namespace grammar;

Cost cost_of_call_end(const Reading& reading) {
  return cost(Tier::call_end, -std::ssize(reading.text));
}

Cost cost_of_spelling(const Reading& reading, bool is_python) {
  size_t key = reading.mark_count() - 1;
  while (static_cast<Label>(reading.mark(key).label) != Label::key) --key;
  const std::string_view text = reading.text.substr(reading.mark(key + 2).position);
  jinja::Sandbox sandbox;
  try {
    const jinja::Value value = parse_json_value(sandbox, text, "arguments");
    const jinja::Value written =
        is_python ? jinja::to_repr(sandbox, value) : jinja::to_json(sandbox, value, {});
    return cost(Tier::arguments, written.text() == text ? 0 : cost_of_other_spelling);
  } catch (const Error&) {
    return {};  // It is no JSON, but Python's own.
  }
}

RawKeys::RawKeys(ReplyBuilder& reply, std::u32string_view unusual, std::u32string_view impossible)
    : Notation(reply.grammar()),
      r_(reply),
      usual_(reply.grammar(), CharSet::of(std::u32string(unusual).append(impossible)).complement()),
      possible_(reply.grammar(), CharSet::of(impossible).complement()) {}

Rule RawKeys::string(const StringSet& strings) {
  Grammar& g = grammar();
  const Rule name =
      strings.kind == StringSet::Kind::one
          ? g.literal(strings.text)
          : g.choice({usual_.contents(strings), g.last_resort(possible_.contents(strings))});
  return g.sequence({r_.mark(Label::key, "\""), name, r_.mark(Label::syntax, "\": ")});
}

}  // namespace tenon
