#include "core/text/jinja/operators.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/text/jinja/formatting.hpp"
#include "core/text/jinja/printing.hpp"
#include "core/text/jinja/strings.hpp"

namespace tenon::jinja {
namespace {

[[noreturn]] void reject_operands(std::string_view verb, const Value& left, const Value& right) {
  if (left.is(Kind::undefined)) left.reject("a value");
  if (right.is(Kind::undefined)) right.reject("a value");
  fault("cannot {} {} and {}", verb, left.type_name(), right.type_name());
}

void check_overflow(bool overflowed) {
  if (overflowed) fault("an integer does not fit in 64 bits");
}

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) check_overflow(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) check_overflow(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (op) {
    case Operator::add: check_overflow(__builtin_add_overflow(a, b, &result)); return result;
    case Operator::subtract: check_overflow(__builtin_sub_overflow(a, b, &result)); return result;
    case Operator::multiply: check_overflow(__builtin_mul_overflow(a, b, &result)); return result;
    case Operator::power: return integer_power(a, b);
    default: break;
  }
  // Python rounds quotients down, where C++ rounds them toward zero.
  if (b == -1) return op == Operator::modulo ? 0 : integer_arithmetic(Operator::subtract, 0, a);
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  if (op == Operator::modulo) return rounded_up ? a % b + b : a % b;
  return rounded_up ? a / b - 1 : a / b;
}

double real_arithmetic(Operator op, double a, double b) {
  switch (op) {
    case Operator::add: return a + b;
    case Operator::subtract: return a - b;
    case Operator::multiply: return a * b;
    case Operator::divide: return a / b;
    case Operator::power: return std::pow(a, b);
    default: break;
  }
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::modulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if (!left.is_number() || !right.is_number()) {
    reject_operands(op == Operator::add ? "add" : "do arithmetic on", left, right);
  }
  const bool divides =
      op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
  if (divides && right.as_real() == 0) fault("division by zero");
  const bool fractional = op == Operator::divide || (op == Operator::power && right.as_real() < 0);
  if (left.is_integral() && right.is_integral() && !fractional) {
    return Value::integer(integer_arithmetic(op, left.as_integer(), right.as_integer()));
  }
  return Value::real(real_arithmetic(op, left.as_real(), right.as_real()));
}

bool are_like_lists(const Value& left, const Value& right) {
  return left.is(Kind::list) && right.is(Kind::list) && left.flavor() == right.flavor();
}

Value add(Sandbox& sandbox, const Value& left, const Value& right) {
  if (left.is(Kind::text) && right.is(Kind::text)) {
    if (left.flavor() == right.flavor()) return left.concatenate(sandbox, right);
    return escape_html(sandbox, left).concatenate(sandbox, escape_html(sandbox, right));
  }
  if (are_like_lists(left, right)) return left.concatenate(sandbox, right);
  return arithmetic(Operator::add, left, right);
}

Value multiply(Sandbox& sandbox, const Value& left, const Value& right) {
  const Value& repeated = left.is_number() ? right : left;
  if (!repeated.is(Kind::text) && !repeated.is(Kind::list)) {
    return arithmetic(Operator::multiply, left, right);
  }
  const int64_t count = (left.is_number() ? left : right).as_integer();
  Value result = repeated.window(0, 0);
  for (int64_t i = 0; i < count && repeated.truthy(); ++i) {
    sandbox.step();
    result = result.concatenate(sandbox, repeated);
  }
  return result;
}

bool equal_containers(Sandbox& sandbox, const Value& left, const Value& right, int depth) {
  const DepthGuard guard(depth, max_value_depth, "a value is");
  if (left.is(Kind::list)) {
    return left.flavor() == right.flavor() &&
           std::ranges::equal(left.items(), right.items(), [&](const Value& a, const Value& b) {
             return equal(sandbox, a, b, depth);
           });
  }
  if (left.entries().size() != right.entries().size()) return false;
  return std::ranges::all_of(left.entries(), [&](const Entry& entry) {
    const Value* other = right.find(sandbox, entry.first);
    return other != nullptr && equal(sandbox, entry.second, *other, depth);
  });
}

}  // namespace

Value apply(Sandbox& sandbox, Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::add: return add(sandbox, left, right);
    case Operator::multiply: return multiply(sandbox, left, right);
    case Operator::modulo:
      return left.is(Kind::text) ? format_percent(sandbox, left, right)
                                 : arithmetic(op, left, right);
    case Operator::join:
      return to_text(sandbox, left)
          .concatenate(sandbox, to_text(sandbox, right))
          .with_flavor(Flavor::ordinary);
    case Operator::equal: return Value::boolean(equal(sandbox, left, right));
    case Operator::not_equal: return Value::boolean(!equal(sandbox, left, right));
    case Operator::less: return Value::boolean(less(sandbox, left, right));
    case Operator::greater: return Value::boolean(less(sandbox, right, left));
    case Operator::less_equal:
      return Value::boolean(less(sandbox, left, right) || equal(sandbox, left, right));
    case Operator::greater_equal:
      return Value::boolean(less(sandbox, right, left) || equal(sandbox, left, right));
    case Operator::in: return Value::boolean(contains(sandbox, right, left));
    case Operator::not_in: return Value::boolean(!contains(sandbox, right, left));
    default: return arithmetic(op, left, right);
  }
}

Value negate(const Value& number) {
  if (!number.is_integral()) return Value::real(-number.as_real());
  return Value::integer(integer_arithmetic(Operator::subtract, 0, number.as_integer()));
}

bool equal(Sandbox& sandbox, const Value& left, const Value& right, int depth) {
  sandbox.step();
  if (left.is_integral() && right.is_integral()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case Kind::undefined: return true;
    case Kind::text:
      if (left.text().size() != right.text().size()) return false;
      sandbox.scan(left.text().size());
      return left.text() == right.text();
    case Kind::list:
    case Kind::dict: return equal_containers(sandbox, left, right, depth);
    default: return left.shares_object_with(right);
  }
}

bool less(Sandbox& sandbox, const Value& left, const Value& right, int depth) {
  sandbox.step();
  if (left.is_integral() && right.is_integral()) return left.as_integer() < right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() < right.as_real();
  if (left.is(Kind::text) && right.is(Kind::text)) {
    sandbox.scan(std::min(left.text().size(), right.text().size()));
    return left.text() < right.text();  // UTF-8 sorts as its code points do.
  }
  if (!are_like_lists(left, right)) reject_operands("compare", left, right);
  const DepthGuard guard(depth, max_value_depth, "a value is");
  const auto a = left.items();
  const auto b = right.items();
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    if (!equal(sandbox, a[i], b[i], depth)) return less(sandbox, a[i], b[i], depth);
  }
  return a.size() < b.size();
}

bool contains(Sandbox& sandbox, const Value& container, const Value& item) {
  switch (container.kind()) {
    case Kind::undefined: return false;
    case Kind::text:
      return find_text(sandbox, container.text(), item.text()) != std::string_view::npos;
    case Kind::dict: return container.find(sandbox, item) != nullptr;
    case Kind::list:
      return std::ranges::any_of(container.items(),
                                 [&](const Value& other) { return equal(sandbox, other, item); });
    default: container.reject("a string, list or dict after 'in'");
  }
}

// A tree stays in bounds when NaN makes the order inconsistent, which std::sort does not promise.
std::vector<size_t> sorted_positions(Sandbox& sandbox, std::span<const Value> keys,
                                     bool descending) {
  const auto precedes = [&](size_t a, size_t b) {
    return descending ? less(sandbox, keys[b], keys[a]) : less(sandbox, keys[a], keys[b]);
  };
  std::multiset<size_t, decltype(precedes)> order(precedes);
  for (size_t i = 0; i < keys.size(); ++i) order.insert(i);
  return {order.begin(), order.end()};
}

}  // namespace tenon::jinja
