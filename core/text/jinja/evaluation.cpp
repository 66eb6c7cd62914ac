// The interpreter's expressions.

#include "core/text/jinja/access.hpp"
#include "core/text/jinja/interpreter.hpp"
#include "core/text/jinja/parser.hpp"

namespace tenon::jinja {

using Type = Expression::Type;

Value Interpreter::evaluate(const Expression& expression) {
  sandbox_.step();
  if (expression.type == Type::literal) return expression.value;
  line_ = expression.line;
  const DepthGuard guard(depth_, max_evaluation_depth, "calls and blocks are");
  switch (expression.type) {
    case Type::variable: return evaluate_variable(expression);
    case Type::captured: return captured_;
    case Type::list:
    case Type::tuple: return evaluate_list(expression);
    case Type::dict: return evaluate_dict(expression);
    case Type::attribute:
    case Type::item: return evaluate_lookup(expression);
    case Type::slice: return evaluate_slice(expression);
    case Type::call: return evaluate_call(expression);
    case Type::filter:
    case Type::test: return evaluate_builtin(expression);
    case Type::negation:
    case Type::logical_not: return evaluate_unary(expression);
    case Type::logical_and:
    case Type::logical_or: return evaluate_logical(expression);
    case Type::arithmetic: return evaluate_arithmetic(expression);
    case Type::comparison: return evaluate_comparison(expression);
    case Type::conditional: return evaluate_conditional(expression);
    default: fail(ErrorKind::internal, "an argument is outside a call");
  }
}

Value Interpreter::evaluate_variable(const Expression& expression) {
  if (const Value* value = scope_->find(sandbox_, expression.symbol)) return *value;
  if (const Value* value = variables_.find(sandbox_, expression.value)) return *value;
  const Builtin* function = find_function(expression.value.text());
  if (function != nullptr) return make_function(sandbox_, *function);
  return Value::undefined(expression.value);
}

Value Interpreter::evaluate_list(const Expression& expression) {
  ListBuilder list(sandbox_);
  for (const auto& item : expression.operands) list.push(evaluate(*item));
  return list.finish(expression.type == Type::tuple ? Flavor::tuple : Flavor::ordinary);
}

Value Interpreter::evaluate_dict(const Expression& expression) {
  Value dict = make_dict(sandbox_);
  for (size_t i = 0; i < expression.operands.size(); i += 2) {
    const Value key = evaluate(*expression.operands[i]);
    set_entry(sandbox_, dict, key, evaluate(*expression.operands[i + 1]));
  }
  return dict;
}

// A loop's attributes may run its condition, so they are read here and never from inside a filter.
Value Interpreter::look_up(const Value& owner, const Value& key, bool dotted) {
  if (owner.is(Kind::loop) && key.is(Kind::text)) {
    const Builtin* method = Loop::find_method(key.text());
    if (method != nullptr) return make_function(sandbox_, *method, owner);
    return owner.object<Loop>().attribute(key);
  }
  return dotted ? get_attribute(sandbox_, owner, key) : get_item(sandbox_, owner, key);
}

Value Interpreter::evaluate_lookup(const Expression& expression) {
  const Value owner = evaluate(*expression.operands[0]);
  const bool dotted = expression.type == Type::attribute;
  return look_up(owner, dotted ? expression.value : evaluate(*expression.operands[1]), dotted);
}

Value Interpreter::evaluate_slice(const Expression& expression) {
  const Value operands = evaluate_list(expression);
  const auto parts = operands.items();
  return get_slice(sandbox_, parts[0], parts[1], parts[2], parts[3]);
}

Value Interpreter::evaluate_unary(const Expression& expression) {
  const Value operand = evaluate(*expression.operands[0]);
  return expression.type == Type::negation ? negate(operand) : Value::boolean(!operand.truthy());
}

Value Interpreter::evaluate_logical(const Expression& expression) {
  Value result;
  for (const auto& operand : expression.operands) {
    result = evaluate(*operand);
    if (result.truthy() == (expression.type == Type::logical_or)) break;
  }
  return result;
}

Value Interpreter::evaluate_arithmetic(const Expression& expression) {
  Value result = evaluate(*expression.operands[0]);
  for (size_t i = 0; i < expression.operators.size(); ++i) {
    const Value right = evaluate(*expression.operands[i + 1]);
    line_ = expression.operands[i + 1]->line;
    result = apply(sandbox_, expression.operators[i], result, right);
  }
  return result;
}

Value Interpreter::evaluate_comparison(const Expression& expression) {
  Value left = evaluate(*expression.operands[0]);
  for (size_t i = 0; i < expression.operators.size(); ++i) {
    Value right = evaluate(*expression.operands[i + 1]);
    if (!apply(sandbox_, expression.operators[i], left, right).truthy()) {
      return Value::boolean(false);
    }
    left = std::move(right);
  }
  return Value::boolean(true);
}

Value Interpreter::evaluate_conditional(const Expression& expression) {
  if (evaluate(*expression.operands[1]).truthy()) return evaluate(*expression.operands[0]);
  return expression.operands.size() > 2 ? evaluate(*expression.operands[2]) : Value();
}

Value Interpreter::evaluate_builtin(const Expression& expression) {
  if (expression.builtin == nullptr) fault("{}", describe_unknown(expression));
  Call call{sandbox_, expression.builtin->name, evaluate(*expression.operands[0])};
  evaluate_arguments(expression, call);
  return expression.builtin->run(call);
}

Value Interpreter::evaluate_callee(const Expression& expression) {
  if (expression.type != Type::attribute) return evaluate(expression);
  const Value owner = evaluate(*expression.operands[0]);
  const std::string_view name = expression.value.text();
  if (is_mutating_method(owner, name)) {
    fault("'{}' is not allowed: a template cannot change a {}", name, owner.type_name());
  }
  Value callee = look_up(owner, expression.value, true);
  if (callee.is(Kind::undefined)) fault("{} has no method '{}'", owner.type_name(), name);
  return callee;
}

Value Interpreter::evaluate_call(const Expression& expression, const Value* caller) {
  const DepthGuard guard(depth_, max_evaluation_depth, "calls and blocks are");
  const Value callee = evaluate_callee(*expression.operands[0]);
  Call call{sandbox_, "loop"};
  evaluate_arguments(expression, call);
  if (callee.is(Kind::macro)) {
    if (caller != nullptr) call.self = *caller;
    return call_macro(callee.object<Closure>(), call);
  }
  if (caller != nullptr) callee.reject("a macro after 'call'");
  if (callee.is(Kind::loop)) return call_loop(callee.object<Loop>(), call);
  if (!callee.is(Kind::function)) callee.reject("something to call");
  const Function& function = callee.object<Function>();
  call.name = function.builtin->name;
  call.self = function.self;
  return function.builtin->run(call);
}

void Interpreter::evaluate_arguments(const Expression& expression, Call& call) {
  constexpr size_t most_arguments = 1000;
  const auto admit = [&](size_t more) {
    sandbox_.step(more);
    if (call.argument_count() + more > most_arguments) {
      fault("a call has more than {} arguments", most_arguments);
    }
  };
  for (const auto& argument : std::span(expression.operands).subspan(1)) {
    const Type type = argument->type;
    const bool wrapped = type == Type::keyword || type == Type::spread || type == Type::spread_dict;
    Value value = evaluate(wrapped ? *argument->operands[0] : *argument);
    if (type == Type::keyword) {
      call.keywords.emplace_back(argument->value, std::move(value));
    } else if (type == Type::spread) {
      value = to_list(sandbox_, value);
      admit(value.items().size());
      for (const Value& item : value.items()) call.positional.push_back(item);
    } else if (type == Type::spread_dict) {
      admit(value.entries().size());
      for (const Entry& entry : value.entries()) call.keywords.push_back(entry);
    } else {
      call.positional.push_back(std::move(value));
    }
    admit(0);
  }
  line_ = expression.line;
}

}  // namespace tenon::jinja
