#pragma once

#include <array>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/text/jinja/lexer.hpp"
#include "core/text/jinja/syntax.hpp"

namespace tenon::jinja {

/// A cursor over tokens that reads expressions. The statement parser builds on it.
class ExpressionParser {
 protected:
  explicit ExpressionParser(std::vector<Token> tokens);

  /// Counts one level of nesting for as long as it lives.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  const Token& peek(size_t ahead = 0) const;
  const Token& take();
  /// Whether a token is the name or symbol `text`.
  bool sees(std::string_view text, size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  const Token& expect(TokenKind kind, std::string_view description);
  [[noreturn]] void unexpected(std::string_view expected) const;

  /// Call before each item of a bracketed list. False once it has taken `close`.
  bool has_item(std::string_view close, bool first);

  ExpressionPtr make(Expression::Type type, ExpressionPtr operand = nullptr) const;
  ExpressionPtr make_literal(Value value) const;
  void attach(Expression& parent, ExpressionPtr operand) const;

  ExpressionPtr parse_expression();
  /// An expression that stops at `if`.
  ExpressionPtr parse_or();
  /// One item, or a tuple of them with no brackets.
  ExpressionPtr parse_tuple(ExpressionPtr (ExpressionParser::*parse_item)());
  ExpressionPtr parse_expressions() { return parse_tuple(&ExpressionParser::parse_expression); }
  ExpressionPtr parse_unconditional() { return parse_tuple(&ExpressionParser::parse_or); }
  ExpressionPtr parse_variable();
  ExpressionPtr parse_attribute(ExpressionPtr owner);
  /// What follows a `|`.
  ExpressionPtr parse_filter(ExpressionPtr subject);

  /// Uses of unknown filters and tests. Jinja excuses those under a condition until they run, and
  /// published templates rely on that, so whoever parses a condition takes them off this list.
  std::vector<const Expression*> unknown;
  std::array<int, reserved_symbols> reserved_uses{};

 private:
  ExpressionPtr parse_logical(Expression::Type type);
  ExpressionPtr parse_not();
  ExpressionPtr parse_binary(int level);
  const Operator* accept_operator(int level);
  ExpressionPtr parse_filtered();
  ExpressionPtr parse_unary();
  ExpressionPtr parse_postfix(ExpressionPtr owner);
  ExpressionPtr parse_primary();
  ExpressionPtr parse_numeral();
  ExpressionPtr parse_string();
  ExpressionPtr parse_collection(Expression::Type type, std::string_view close);
  ExpressionPtr parse_subscript(ExpressionPtr owner);
  ExpressionPtr parse_test(ExpressionPtr subject);
  ExpressionPtr parse_builtin(Expression::Type type, ExpressionPtr subject);
  ExpressionPtr parse_arguments(ExpressionPtr call);
  ExpressionPtr parse_argument();

  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
  std::unordered_map<std::string, Symbol> symbols_;
};

}  // namespace tenon::jinja
