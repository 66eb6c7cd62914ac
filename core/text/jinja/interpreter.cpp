#include "core/text/jinja/interpreter.hpp"

#include <algorithm>

#include "core/text/jinja/access.hpp"
#include "core/text/jinja/printing.hpp"

namespace tenon::jinja {

using StatementType = Statement::Type;

/// For as long as it lives, variables are set in a new scope, and output goes to `out` if given.
class Interpreter::EnteredScope {
 public:
  EnteredScope(Interpreter& interpreter, const std::shared_ptr<Scope>& parent,
               TextBuilder* out = nullptr)
      : interpreter_(interpreter),
        scope_(std::exchange(interpreter.scope_, Scope::make(interpreter.sandbox_, parent))),
        out_(std::exchange(interpreter.out_, out != nullptr ? out : interpreter.out_)) {}
  EnteredScope(const EnteredScope&) = delete;
  EnteredScope& operator=(const EnteredScope&) = delete;

  ~EnteredScope() {
    interpreter_.scope_ = std::move(scope_);
    interpreter_.out_ = out_;
  }

 private:
  Interpreter& interpreter_;
  std::shared_ptr<Scope> scope_;
  TextBuilder* out_;
};

Interpreter::Interpreter(Sandbox& sandbox, Value variables)
    : sandbox_(sandbox), variables_(std::move(variables)) {}

Value Interpreter::run(const Block& program) {
  try {
    TextBuilder out(sandbox_);
    const EnteredScope top(*this, nullptr, &out);
    execute(program);
    return out.finish();
  } catch (const Error& error) {
    fail(error.kind(), "template line {}: {}", line_, error.what());
  }
}

Interpreter::Flow Interpreter::execute(const Block& block) {
  const DepthGuard guard(depth_, max_evaluation_depth, "calls and blocks are");
  for (const auto& statement : block) {
    if (const Flow flow = execute(*statement); flow != Flow::next) return flow;
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::execute(const Statement& statement) {
  line_ = statement.line;
  sandbox_.step();
  switch (statement.type) {
    case StatementType::choice: return execute_choice(statement);
    case StatementType::loop: return execute_loop(statement, evaluate(*statement.value), 0);
    case StatementType::capture: return execute_capture(statement);
    case StatementType::scope: return execute_scope(statement);
    case StatementType::break_loop: return Flow::break_loop;
    case StatementType::continue_loop: return Flow::continue_loop;
    default: execute_simple(statement); return Flow::next;
  }
}

void Interpreter::execute_simple(const Statement& statement) {
  if (statement.type == StatementType::macro)
    return assign(*statement.target, make_macro(statement));
  if (statement.type == StatementType::assign)
    return assign(*statement.target, evaluate(*statement.value));
  if (statement.type == StatementType::output) return write(evaluate(*statement.value));
  const Value caller = make_macro(statement);
  write(evaluate_call(*statement.value, &caller));
}

void Interpreter::write(const Value& value) { out_->append(to_text(sandbox_, value)); }

Interpreter::Flow Interpreter::execute_choice(const Statement& statement) {
  for (const auto& branch : statement.body) {
    if (evaluate(*branch->condition).truthy()) return execute(branch->body);
  }
  return execute(statement.otherwise);
}

Interpreter::Flow Interpreter::execute_loop(const Statement& statement, const Value& iterable,
                                            int depth) {
  const auto loop = sandbox_.make<Loop>();
  loop->definition = &statement;
  loop->scope = scope_;
  Loop::Condition condition;
  if (statement.condition != nullptr) {
    condition = [this, self = loop.get()](const Value& item) {
      const EnteredScope entered(*this, self->scope);
      assign(*self->definition->target, item);
      return evaluate(*self->definition->condition).truthy();
    };
  }
  loop->start(to_list(sandbox_, iterable), std::move(condition), depth);

  bool completed_a_pass = false;  // Jinja runs `else` unless some pass reaches the end of the body.
  while (std::optional<Value> item = loop->advance()) {
    const EnteredScope pass(*this, scope_);
    scope_->set(sandbox_, loop_symbol, Value(Kind::loop, loop));
    assign(*statement.target, *std::move(item));
    const Flow flow = execute(statement.body);
    if (flow == Flow::break_loop) break;
    completed_a_pass = completed_a_pass || flow == Flow::next;
  }
  if (completed_a_pass) return Flow::next;
  const EnteredScope otherwise(*this, scope_);
  return execute(statement.otherwise);
}

Interpreter::Flow Interpreter::execute_capture(const Statement& statement) {
  TextBuilder out(sandbox_);
  Value result;
  {
    const EnteredScope entered(*this, scope_, &out);
    if (const Flow flow = execute(statement.body); flow != Flow::next) return flow;
    captured_ = out.finish();
    result = evaluate(*statement.value);
  }
  if (statement.target != nullptr) {
    assign(*statement.target, std::move(result));
  } else {
    write(result);
  }
  return Flow::next;
}

Interpreter::Flow Interpreter::execute_scope(const Statement& statement) {
  ListBuilder values(sandbox_);
  for (const Binding& binding : statement.bindings) values.push(evaluate(*binding.value));
  const EnteredScope entered(*this, scope_);
  for (size_t i = 0; i < statement.bindings.size(); ++i) {
    assign(*statement.bindings[i].target, values.finish().items()[i]);
  }
  return execute(statement.body);
}

void Interpreter::assign(const Expression& target, Value value) {
  if (target.type == Expression::Type::variable) {
    return scope_->set(sandbox_, target.symbol, std::move(value));
  }
  if (target.type == Expression::Type::attribute) {
    const Value owner = evaluate(*target.operands[0]);
    if (!owner.is(Kind::name_space)) owner.reject("a namespace to assign to");
    return set_entry(sandbox_, owner, target.value, std::move(value));
  }
  const DepthGuard guard(depth_, max_evaluation_depth, "calls and blocks are");
  const Value parts = to_list(sandbox_, value);
  if (parts.items().size() != target.operands.size()) {
    fault("cannot unpack {} values into {}", parts.items().size(), target.operands.size());
  }
  for (size_t i = 0; i < target.operands.size(); ++i) assign(*target.operands[i], parts.items()[i]);
}

Value Interpreter::make_macro(const Statement& statement) {
  auto macro = sandbox_.make<Closure>();
  macro->definition = &statement;
  macro->scope = scope_;
  return {Kind::macro, std::move(macro)};
}

Value Interpreter::call_macro(const Closure& macro, const Call& call) {
  TextBuilder out(sandbox_);
  const EnteredScope entered(*this, macro.scope, &out);
  bind_arguments(*macro.definition, call);
  execute(macro.definition->body);
  return out.finish();
}

void Interpreter::bind_arguments(const Statement& macro, const Call& call) {
  const std::string_view name = macro.target != nullptr ? macro.target->value.text() : "caller";
  const size_t count = macro.bindings.size();
  if (call.positional.size() > count && !macro.takes_varargs) {
    fault("too many arguments for '{}'", name);
  }
  sandbox_.step(count * call.keywords.size());
  std::vector<Entry> unused = call.keywords;
  for (size_t i = 0; i < count; ++i) {
    const auto& [parameter, fallback] = macro.bindings[i];
    const auto keyword = std::ranges::find(unused, parameter->value.text(),
                                           [](const Entry& entry) { return entry.first.text(); });
    if (i < call.positional.size()) {
      assign(*parameter, call.positional[i]);
    } else if (keyword != unused.end()) {
      assign(*parameter, keyword->second);
      unused.erase(keyword);
    } else {
      assign(*parameter, fallback ? evaluate(*fallback) : Value::undefined(parameter->value));
    }
  }
  if (call.self.is(Kind::macro)) scope_->set(sandbox_, caller_symbol, call.self);
  if (macro.takes_varargs) {
    ListBuilder extra(sandbox_);
    for (size_t i = count; i < call.positional.size(); ++i) extra.push(call.positional[i]);
    scope_->set(sandbox_, varargs_symbol, extra.finish(Flavor::tuple));
  }
  if (macro.takes_kwargs) {
    const Value extra = make_dict(sandbox_);
    for (const auto& [key, value] : unused) set_entry(sandbox_, extra, key, value);
    scope_->set(sandbox_, kwargs_symbol, extra);
  } else if (!unused.empty()) {
    fault("'{}' has no parameter '{}'", name, unused[0].first.text());
  }
}

Value Interpreter::call_loop(const Loop& loop, const Call& call) {
  if (!loop.definition->recursive) fault("only a loop marked 'recursive' can be called");
  TextBuilder out(sandbox_);
  const EnteredScope entered(*this, loop.scope, &out);
  execute_loop(*loop.definition, call.bind({"iterable"}, 1)[0], loop.depth() + 1);
  return out.finish();
}

}  // namespace tenon::jinja
