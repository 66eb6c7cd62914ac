#include "core/text/jinja/builtins.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::jinja {

const Value& Call::self_alone() const {
  if (argument_count() > 0) fault("'{}' takes no arguments", name);
  return self;
}

void Call::bind(std::span<const char* const> parameters, size_t required,
                std::span<Value> values) const {
  if (argument_count() < required) fault("'{}' needs '{}'", name, parameters[argument_count()]);
  if (positional.size() > parameters.size()) fault("too many arguments for '{}'", name);
  std::ranges::copy(positional, values.begin());
  for (const auto& [keyword, value] : keywords) {
    const size_t index =
        std::find(parameters.begin(), parameters.end(), keyword.text()) - parameters.begin();
    if (index == parameters.size()) fault("'{}' has no parameter '{}'", name, keyword.text());
    if (index < positional.size()) fault("'{}' is given '{}' twice", name, keyword.text());
    values[index] = value;
  }
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

Value make_function(Sandbox& sandbox, const Builtin& builtin, const Value& self) {
  auto function = sandbox.make<Function>();
  function->builtin = &builtin;
  function->self = self;
  return {Kind::function, std::move(function)};
}

int64_t integer_or(const Value& argument, int64_t otherwise) {
  return argument.is_given() ? argument.as_integer() : otherwise;
}

Value truncate_to_integer(const Value& number) {
  if (number.is_integral()) return Value::integer(number.as_integer());
  if (!(std::abs(number.as_real()) < 0x1p63)) fault("an integer does not fit in 64 bits");
  return Value::integer(static_cast<int64_t>(number.as_real()));
}

}  // namespace tenon::jinja
