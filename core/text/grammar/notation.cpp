#include "core/text/grammar/notation.hpp"

#include <nlohmann/json.hpp>

#include "core/text/grammar/number_rules.hpp"

namespace tenon::grammar {
namespace {

Rule json_space(Grammar& grammar) {
  const Rule indent = grammar.repeat(grammar.bytes(byte_set(" \t")), {0, 32});
  return grammar.choice(
      {Grammar::nothing, grammar.literal(" "), grammar.sequence({grammar.literal("\n"), indent})});
}

}  // namespace

Notation::Notation(Grammar& grammar, Coverage coverage, Rule also)
    : g_(grammar),
      coverage_(coverage),
      also_(also),
      strings_(g_),
      space_(json_space(g_)),
      quote_(g_.literal("\"")),
      comma_(g_.sequence({g_.literal(","), space_})),
      colon_(g_.sequence({g_.literal(":"), space_})) {}

Rule Notation::number(const NumberRange& range) {
  const auto make = [&] { return number_rule(g_, range, coverage_ == Coverage::complete); };
  if (range.low || range.high || range.scale) return make();
  std::optional<Rule>& known = any_numbers_.at(range.has_fractions ? 1 : 0);
  if (!known) known = make();
  return *known;
}

Rule Notation::string(const StringSet& strings) {
  return g_.sequence({quote_, strings_.contents(strings, also_), quote_});
}

Rule Notation::keyword(const OrderedJson& null_or_boolean) {
  return g_.literal(null_or_boolean.dump());
}

Rule Notation::entry(Rule key, const ValueRules& value) {
  return g_.sequence({key, colon_, value(types::all, *this)});
}

Rule Notation::enclosed(std::string_view brackets, Rule inside) {
  return g_.sequence(
      {g_.literal(brackets.substr(0, 1)), space_, inside, space_, g_.literal(brackets.substr(1))});
}

}  // namespace tenon::grammar
