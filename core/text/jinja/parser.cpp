#include "core/text/jinja/parser.hpp"

#include <algorithm>

#include "core/text/jinja/expression_parser.hpp"

namespace tenon::jinja {
namespace {

using StatementType = Statement::Type;

class StatementParser : ExpressionParser {
 public:
  explicit StatementParser(std::string_view source) : ExpressionParser(tokenize(source)) {}

  Block run() {
    Block block = parse_until({});
    if (!unknown.empty()) fail_on_syntax(unknown[0]->line, describe_unknown(*unknown[0]));
    return block;
  }

 private:
  void end_tag() { expect(TokenKind::tag_end, "'%}'"); }

  /// Reads statements, and stops on the name of a tag that is one of `ends`.
  Block parse_until(std::initializer_list<std::string_view> ends) {
    const Nesting nesting(*this);
    Block block;
    while (peek().kind != TokenKind::end) {
      const Token& token = take();
      auto statement = std::make_unique<Statement>();
      statement->line = token.line;
      if (token.kind == TokenKind::text) {
        statement->value = make_literal(Value::literal(token.text));
      } else if (token.kind == TokenKind::output_begin) {
        statement->value = parse_expressions();
        expect(TokenKind::output_end, "'}}'");
      } else if (std::ranges::any_of(ends, [&](std::string_view end) { return sees(end); })) {
        return block;
      } else {
        parse_tag(*statement);
        end_tag();
      }
      block.push_back(std::move(statement));
    }
    if (!std::empty(ends)) unexpected(fmt::format("'{}'", *std::rbegin(ends)));
    return block;
  }

  /// Closes the current tag and reads the statements after it.
  Block parse_body(std::initializer_list<std::string_view> ends) {
    accept(":");
    end_tag();
    return parse_until(ends);
  }

  Block parse_closed_body(std::string_view end) {
    Block body = parse_body({end});
    expect(end);
    return body;
  }

  /// A body that runs as a function, so that `break` cannot leave it.
  Block parse_function_body(std::string_view end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Block body = parse_closed_body(end);
    in_loop_ = was_in_loop;
    return body;
  }

  void parse_tag(Statement& statement) {
    const std::string_view name = expect(TokenKind::name, "the name of a tag").text;
    if (name == "if") return parse_if(statement);
    if (name == "for") return parse_for(statement);
    if (name == "set") return parse_set(statement);
    if (name == "macro") return parse_macro(statement);
    if (name == "call") return parse_call(statement);
    if (name == "with") return parse_with(statement);
    if (name == "filter") return parse_filter_block(statement);
    if (name == "generation") return parse_generation(statement);
    if (name != "break" && name != "continue") {
      fail_on_syntax(statement.line, fmt::format("unknown or misplaced tag '{}'", name));
    }
    if (!in_loop_) fail_on_syntax(statement.line, fmt::format("'{}' is outside a loop", name));
    statement.type = name == "break" ? StatementType::break_loop : StatementType::continue_loop;
  }

  void parse_if(Statement& statement) {
    const size_t unknown_before = unknown.size();
    statement.type = StatementType::choice;
    do {
      Statement& branch = *statement.body.emplace_back(std::make_unique<Statement>());
      branch.type = StatementType::branch;
      branch.condition = parse_unconditional();
      branch.body = parse_body({"elif", "else", "endif"});
    } while (accept("elif"));
    if (accept("else")) statement.otherwise = parse_body({"endif"});
    expect("endif");
    unknown.resize(unknown_before);
  }

  void parse_for(Statement& statement) {
    statement.type = StatementType::loop;
    statement.target = parse_targets();
    expect("in");
    statement.value = parse_unconditional();
    if (accept("if")) statement.condition = parse_expression();
    statement.recursive = accept("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    statement.body = parse_body({"else", "endfor"});
    in_loop_ = was_in_loop;
    if (accept("else")) statement.otherwise = parse_body({"endfor"});
    expect("endfor");
  }

  void parse_set(Statement& statement) {
    statement.target = parse_targets();
    if (accept("=")) {
      statement.type = StatementType::assign;
      statement.value = parse_expressions();
      return;
    }
    statement.type = StatementType::capture;
    statement.value = parse_more_filters(make(Expression::Type::captured));
    statement.body = parse_closed_body("endset");
  }

  void parse_filter_block(Statement& statement) {
    statement.type = StatementType::capture;
    statement.value = parse_more_filters(parse_filter(make(Expression::Type::captured)));
    statement.body = parse_closed_body("endfilter");
  }

  ExpressionPtr parse_more_filters(ExpressionPtr subject) {
    while (accept("|")) subject = parse_filter(std::move(subject));
    return subject;
  }

  void parse_macro(Statement& statement) {
    statement.type = StatementType::macro;
    statement.target = parse_variable();
    parse_parameters(statement);
    parse_macro_body(statement, "endmacro");
  }

  void parse_call(Statement& statement) {
    statement.type = StatementType::call;
    if (sees("(")) parse_parameters(statement);
    statement.value = parse_expression();
    if (statement.value->type != Expression::Type::call) unexpected("a call");
    parse_macro_body(statement, "endcall");
  }

  void parse_parameters(Statement& statement) {
    expect("(");
    while (has_item(")", statement.bindings.empty())) {
      Binding& parameter = statement.bindings.emplace_back();
      parameter.target = parse_variable();
      if (accept("=")) parameter.value = parse_expression();
    }
  }

  /// A macro takes extra arguments only if its body names the variable that gathers them.
  void parse_macro_body(Statement& statement, std::string_view end) {
    const auto uses_before = reserved_uses;
    statement.body = parse_function_body(end);
    statement.takes_varargs = reserved_uses[varargs_symbol] > uses_before[varargs_symbol];
    statement.takes_kwargs = reserved_uses[kwargs_symbol] > uses_before[kwargs_symbol];
  }

  void parse_with(Statement& statement) {
    statement.type = StatementType::scope;
    while (peek().kind != TokenKind::tag_end) {
      if (!statement.bindings.empty()) expect(",");
      Binding& binding = statement.bindings.emplace_back();
      binding.target = parse_target();
      expect("=");
      binding.value = parse_expression();
    }
    statement.body = parse_closed_body("endwith");
  }

  /// The tag marks the assistant's text for training. Here only its scope matters.
  void parse_generation(Statement& statement) {
    statement.type = StatementType::scope;
    statement.body = parse_function_body("endgeneration");
  }

  ExpressionPtr parse_targets() {
    const Nesting nesting(*this);
    ExpressionPtr first = parse_target();
    if (!sees(",")) return first;
    ExpressionPtr tuple = make(Expression::Type::tuple, std::move(first));
    while (accept(",") && !sees(")")) attach(*tuple, parse_target());
    return tuple;
  }

  ExpressionPtr parse_target() {
    if (accept("(")) {
      ExpressionPtr targets = parse_targets();
      expect(")");
      return targets;
    }
    ExpressionPtr variable = parse_variable();
    if (!accept(".")) return variable;
    if (peek().kind != TokenKind::name) unexpected("a name after '.'");
    return parse_attribute(std::move(variable));
  }

  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) { return StatementParser(source).run(); }

std::string describe_unknown(const Expression& use) {
  return fmt::format("unknown {} '{}'", use.type == Expression::Type::filter ? "filter" : "test",
                     use.value.text());
}

}  // namespace tenon::jinja
