// What may follow `is`.

#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/operators.hpp"
#include "core/text/jinja/printing.hpp"

namespace tenon::jinja {
namespace {

template <Kind... kinds>
Value has_kind(const Call& call) {
  return Value::boolean((call.self_alone().is(kinds) || ...));
}

Value is_defined(const Call& call) {
  return Value::boolean(!call.self_alone().is(Kind::undefined));
}

template <bool truth>
Value is_boolean(const Call& call) {
  return Value::boolean(call.self_alone().is(Kind::boolean) && call.self.truthy() == truth);
}

Value is_sequence(const Call& call) {
  const Flavor flavor = call.self.flavor();
  if (flavor == Flavor::view || flavor == Flavor::generator) return Value::boolean(false);
  return has_kind<Kind::undefined, Kind::text, Kind::list, Kind::dict>(call);
}

Value is_escaped(const Call& call) {
  return Value::boolean(call.self_alone().flavor() == Flavor::markup);
}

Value leaves_remainder(const Call& call, const Value& divisor, int remainder) {
  const Value actual = apply(call.sandbox, Operator::modulo, call.self, divisor);
  return Value::boolean(equal(call.sandbox, actual, Value::integer(remainder)));
}

template <int parity>
Value has_parity(const Call& call) {
  call.self_alone();
  return leaves_remainder(call, Value::integer(2), parity);
}

Value is_divisible_by(const Call& call) {
  return leaves_remainder(call, call.bind({"num"}, 1)[0], 0);
}

template <Operator op>
Value compare(const Call& call) {
  return apply(call.sandbox, op, call.self, call.bind({"other"}, 1)[0]);
}

Value is_same_as(const Call& call) {
  const auto [other] = call.bind({"other"}, 1);
  return Value::boolean(call.self.kind() == other.kind() && call.self.shares_object_with(other) &&
                        equal(call.sandbox, call.self, other));
}

/// `x is lower` is `str(x).islower()`, and likewise for `upper`.
Value has_case(const Call& call) {
  const Value text = to_text(call.sandbox, call.self_alone());
  const Builtin* method = find_method(text, call.name == "lower" ? "islower" : "isupper");
  return method->run({call.sandbox, call.name, text});
}

template <const Builtin* (*find)(std::string_view)>
Value names_builtin(const Call& call) {
  return Value::boolean(call.self_alone().is(Kind::text) && find(call.self.text()) != nullptr);
}

constexpr Builtin tests[] = {
    {"!=", compare<Operator::not_equal>},
    {"<", compare<Operator::less>},
    {"<=", compare<Operator::less_equal>},
    {"==", compare<Operator::equal>},
    {">", compare<Operator::greater>},
    {">=", compare<Operator::greater_equal>},
    {"boolean", has_kind<Kind::boolean>},
    {"callable", has_kind<Kind::undefined, Kind::loop, Kind::macro, Kind::function>},
    {"defined", is_defined},
    {"divisibleby", is_divisible_by},
    {"eq", compare<Operator::equal>},
    {"equalto", compare<Operator::equal>},
    {"escaped", is_escaped},
    {"even", has_parity<0>},
    {"false", is_boolean<false>},
    {"filter", names_builtin<find_filter>},
    {"float", has_kind<Kind::real>},
    {"ge", compare<Operator::greater_equal>},
    {"greaterthan", compare<Operator::greater>},
    {"gt", compare<Operator::greater>},
    {"in", compare<Operator::in>},
    {"integer", has_kind<Kind::integer>},
    {"iterable", has_kind<Kind::undefined, Kind::text, Kind::list, Kind::dict>},
    {"le", compare<Operator::less_equal>},
    {"lessthan", compare<Operator::less>},
    {"lower", has_case},
    {"lt", compare<Operator::less>},
    {"mapping", has_kind<Kind::dict>},
    {"ne", compare<Operator::not_equal>},
    {"none", has_kind<Kind::none>},
    {"number", has_kind<Kind::boolean, Kind::integer, Kind::real>},
    {"odd", has_parity<1>},
    {"sameas", is_same_as},
    {"sequence", is_sequence},
    {"string", has_kind<Kind::text>},
    {"test", names_builtin<find_test>},
    {"true", is_boolean<true>},
    {"undefined", has_kind<Kind::undefined>},
    {"upper", has_case},
};

}  // namespace

const Builtin* find_test(std::string_view name) { return find_builtin(tests, name); }

}  // namespace tenon::jinja
