#pragma once

#include <memory>
#include <vector>

#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/operators.hpp"

// The syntax tree. It does not change after parsing, so threads may share it.

namespace tenon::jinja {

/// Variable names are numbered when they are parsed. Those that the language binds come first.
using Symbol = int;
inline constexpr Symbol loop_symbol = 0;
inline constexpr Symbol caller_symbol = 1;
inline constexpr Symbol varargs_symbol = 2;
inline constexpr Symbol kwargs_symbol = 3;
inline constexpr Symbol reserved_symbols = 4;

struct Expression;
using ExpressionPtr = std::unique_ptr<Expression>;

struct Expression {
  /// Each comment lists the operands.
  enum class Type {
    literal,
    variable,
    captured,     ///< The text of the block that is being filtered.
    list,         ///< items
    tuple,        ///< items
    dict,         ///< key, value, key, value...
    attribute,    ///< owner
    item,         ///< owner, key
    slice,        ///< owner, start, stop, step
    call,         ///< callee, arguments
    filter,       ///< subject, arguments
    test,         ///< subject, arguments
    keyword,      ///< the argument in `name=argument`
    spread,       ///< the list in `*list`
    spread_dict,  ///< the dict in `**dict`
    negation,     ///< operand
    logical_not,  ///< operand
    logical_and,  ///< two or more
    logical_or,   ///< two or more
    arithmetic,   ///< two or more, applied from the left, so that a long sum is not a deep tree
    comparison,   ///< two or more, chained as in `a < b < c`
    conditional,  ///< result, condition, perhaps the other result
  };

  Type type = Type::literal;
  int line = 0;
  int height = 1;
  Symbol symbol = 0;
  Value value;  ///< A literal, or the name of a variable, attribute, filter, test or keyword.
  const Builtin* builtin = nullptr;  ///< Null for a filter or test that is unknown.
  std::vector<ExpressionPtr> operands;
  std::vector<Operator> operators;  ///< One between every two operands.
};

struct Statement;
using Block = std::vector<std::unique_ptr<Statement>>;

/// A name with the expression that gives its value: a macro's parameter or a part of `with`.
struct Binding {
  ExpressionPtr target;
  ExpressionPtr value;  ///< Null for a parameter with no default.
};

struct Statement {
  enum class Type {
    output,   ///< {{ value }}, or literal text
    choice,   ///< `body` holds one branch for `if` and for each `elif`; else `otherwise`
    branch,   ///< condition, body
    loop,     ///< for target in value if condition, body, else `otherwise`
    assign,   ///< set target = value
    capture,  ///< `value` filters the text of `body`, which goes to `target` or else the output
    macro,    ///< macro target(bindings), body
    call,     ///< call(bindings) value, body
    scope,    ///< with bindings, body
    break_loop,
    continue_loop,
  };

  Type type = Type::output;
  int line = 0;
  bool recursive = false;
  bool takes_varargs = false;
  bool takes_kwargs = false;
  ExpressionPtr target;
  ExpressionPtr value;
  ExpressionPtr condition;
  std::vector<Binding> bindings;
  Block body;
  Block otherwise;
};

}  // namespace tenon::jinja
