#pragma once

#include <memory>

#include "core/text/jinja/frames.hpp"
#include "core/text/jinja/syntax.hpp"

namespace tenon::jinja {

/// Walks a syntax tree, once. Statements are in interpreter.cpp and expressions in evaluation.cpp.
class Interpreter {
 public:
  /// `variables` is a dict.
  Interpreter(Sandbox& sandbox, Value variables);

  /// The rendered text. Errors name the line.
  Value run(const Block& program);

 private:
  enum class Flow { next, break_loop, continue_loop };

  class EnteredScope;

  Flow execute(const Block& block);
  Flow execute(const Statement& statement);
  Flow execute_choice(const Statement& statement);
  Flow execute_loop(const Statement& statement, const Value& iterable, int depth);
  Flow execute_capture(const Statement& statement);
  Flow execute_scope(const Statement& statement);
  void execute_simple(const Statement& statement);
  void assign(const Expression& target, Value value);
  void write(const Value& value);
  Value make_macro(const Statement& statement);

  Value call_macro(const Closure& macro, const Call& call);
  void bind_arguments(const Statement& macro, const Call& call);
  Value call_loop(const Loop& loop, const Call& call);

  Value evaluate(const Expression& expression);
  Value evaluate_variable(const Expression& expression);
  Value evaluate_list(const Expression& expression);
  Value evaluate_dict(const Expression& expression);
  Value evaluate_lookup(const Expression& expression);
  Value evaluate_slice(const Expression& expression);
  Value evaluate_unary(const Expression& expression);
  Value evaluate_logical(const Expression& expression);
  Value evaluate_arithmetic(const Expression& expression);
  Value evaluate_comparison(const Expression& expression);
  Value evaluate_conditional(const Expression& expression);
  Value evaluate_builtin(const Expression& expression);
  /// `caller` is the body of a `call` block, if there is one.
  Value evaluate_call(const Expression& expression, const Value* caller = nullptr);
  Value evaluate_callee(const Expression& expression);
  void evaluate_arguments(const Expression& expression, Call& call);
  Value look_up(const Value& owner, const Value& key, bool dotted);

  Sandbox& sandbox_;
  Value variables_;
  std::shared_ptr<Scope> scope_;
  TextBuilder* out_ = nullptr;
  Value captured_;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace tenon::jinja
