#include "core/text/jinja/expression_parser.hpp"

#include <algorithm>

#include "core/support/parse_number.hpp"

namespace tenon::jinja {
namespace {

using Type = Expression::Type;

struct Spelling {
  int level;  ///< Higher binds tighter.
  std::string_view text;
  Operator op;
};

constexpr int comparison_level = 0;
constexpr int tightest_level = 4;
constexpr Spelling spellings[] = {
    {0, "==", Operator::equal},  {0, "!=", Operator::not_equal},
    {0, "<", Operator::less},    {0, "<=", Operator::less_equal},
    {0, ">", Operator::greater}, {0, ">=", Operator::greater_equal},
    {0, "in", Operator::in},     {0, "not", Operator::not_in},
    {1, "+", Operator::add},     {1, "-", Operator::subtract},
    {2, "~", Operator::join},    {3, "*", Operator::multiply},
    {3, "/", Operator::divide},  {3, "//", Operator::floor_divide},
    {3, "%", Operator::modulo},  {4, "**", Operator::power},
};

[[noreturn]] void fail_on_depth(int line, int limit) {
  fail_on_syntax(line, fmt::format("the syntax is nested more than {} deep", limit));
}

}  // namespace

ExpressionParser::ExpressionParser(std::vector<Token> tokens)
    : tokens_(std::move(tokens)),
      symbols_{{"loop", loop_symbol},
               {"caller", caller_symbol},
               {"varargs", varargs_symbol},
               {"kwargs", kwargs_symbol}} {}

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : depth_(parser.depth_) {
  if (depth_ == max_syntax_depth) fail_on_depth(parser.peek().line, max_syntax_depth);
  ++depth_;
}

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::take() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool ExpressionParser::sees(std::string_view text, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == TokenKind::name || token.kind == TokenKind::symbol) && token.text == text;
}

bool ExpressionParser::accept(std::string_view text) {
  if (!sees(text)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) unexpected(fmt::format("'{}'", text));
}

const Token& ExpressionParser::expect(TokenKind kind, std::string_view description) {
  if (peek().kind != kind) unexpected(description);
  return take();
}

void ExpressionParser::unexpected(std::string_view expected) const {
  const std::string found = peek().kind == TokenKind::end ? "the end" : "'" + peek().text + "'";
  fail_on_syntax(peek().line, fmt::format("expected {}, not {}", expected, found));
}

bool ExpressionParser::has_item(std::string_view close, bool first) {
  if (!first && !sees(close) && !accept(",")) unexpected(fmt::format("',' or '{}'", close));
  return !accept(close);
}

ExpressionPtr ExpressionParser::make(Type type, ExpressionPtr operand) const {
  auto node = std::make_unique<Expression>();
  node->type = type;
  node->line = peek().line;
  if (operand != nullptr) attach(*node, std::move(operand));
  return node;
}

ExpressionPtr ExpressionParser::make_literal(Value value) const {
  ExpressionPtr node = make(Type::literal);
  node->value = std::move(value);
  return node;
}

// A chain such as `a.b.c` is read in a loop but makes a deep tree, so it needs a bound of its own.
void ExpressionParser::attach(Expression& parent, ExpressionPtr operand) const {
  if (operand->height >= max_evaluation_depth) fail_on_depth(peek().line, max_evaluation_depth);
  parent.height = std::max(parent.height, operand->height + 1);
  parent.operands.push_back(std::move(operand));
}

ExpressionPtr ExpressionParser::parse_tuple(ExpressionPtr (ExpressionParser::*parse_item)()) {
  ExpressionPtr first = (this->*parse_item)();
  if (!sees(",")) return first;
  ExpressionPtr tuple = make(Type::tuple, std::move(first));
  while (accept(",") && !sees(")") && peek().kind != TokenKind::tag_end &&
         peek().kind != TokenKind::output_end) {
    attach(*tuple, (this->*parse_item)());
  }
  return tuple;
}

ExpressionPtr ExpressionParser::parse_expression() {
  const Nesting nesting(*this);
  const size_t unknown_before = unknown.size();
  ExpressionPtr result = parse_or();
  while (accept("if")) {
    result = make(Type::conditional, std::move(result));
    attach(*result, parse_or());
    if (accept("else")) attach(*result, parse_expression());
    unknown.resize(unknown_before);
  }
  return result;
}

ExpressionPtr ExpressionParser::parse_or() { return parse_logical(Type::logical_or); }

ExpressionPtr ExpressionParser::parse_logical(Type type) {
  const bool is_or = type == Type::logical_or;
  const std::string_view word = is_or ? "or" : "and";
  const auto parse_operand = [&] { return is_or ? parse_logical(Type::logical_and) : parse_not(); };
  ExpressionPtr first = parse_operand();
  if (!sees(word)) return first;
  ExpressionPtr chain = make(type, std::move(first));
  while (accept(word)) attach(*chain, parse_operand());
  return chain;
}

ExpressionPtr ExpressionParser::parse_not() {
  if (!accept("not")) return parse_binary(comparison_level);
  const Nesting nesting(*this);
  return make(Type::logical_not, parse_not());
}

const Operator* ExpressionParser::accept_operator(int level) {
  for (const Spelling& spelling : spellings) {
    if (spelling.level != level || !accept(spelling.text)) continue;
    if (spelling.op == Operator::not_in) expect("in");
    return &spelling.op;
  }
  return nullptr;
}

ExpressionPtr ExpressionParser::parse_binary(int level) {
  if (level > tightest_level) return parse_filtered();
  ExpressionPtr first = parse_binary(level + 1);
  const Operator* op = accept_operator(level);
  if (op == nullptr) return first;
  ExpressionPtr chain =
      make(level == comparison_level ? Type::comparison : Type::arithmetic, std::move(first));
  for (; op != nullptr; op = accept_operator(level)) {
    chain->operators.push_back(*op);
    attach(*chain, parse_binary(level + 1));
  }
  return chain;
}

ExpressionPtr ExpressionParser::parse_filtered() {
  ExpressionPtr result = parse_unary();
  while (true) {
    if (accept("|")) {
      result = parse_filter(std::move(result));
    } else if (accept("is")) {
      result = parse_test(std::move(result));
    } else if (accept("(")) {
      result = parse_arguments(make(Type::call, std::move(result)));
    } else {
      return result;
    }
  }
}

ExpressionPtr ExpressionParser::parse_unary() {
  if (!sees("-") && !sees("+")) return parse_postfix(parse_primary());
  const Nesting nesting(*this);
  const bool plus = take().text == "+";
  ExpressionPtr negated = make(Type::negation, parse_unary());
  return plus ? make(Type::negation, std::move(negated)) : std::move(negated);
}

ExpressionPtr ExpressionParser::parse_postfix(ExpressionPtr owner) {
  while (true) {
    if (accept(".")) {
      owner = parse_attribute(std::move(owner));
    } else if (accept("[")) {
      owner = parse_subscript(std::move(owner));
    } else if (accept("(")) {
      owner = parse_arguments(make(Type::call, std::move(owner)));
    } else {
      return owner;
    }
  }
}

ExpressionPtr ExpressionParser::parse_attribute(ExpressionPtr owner) {
  const bool indexed = peek().kind == TokenKind::integer;
  ExpressionPtr node = make(indexed ? Type::item : Type::attribute, std::move(owner));
  if (indexed) {
    attach(*node, parse_numeral());
  } else {
    node->value = Value::literal(expect(TokenKind::name, "a name after '.'").text);
  }
  return node;
}

ExpressionPtr ExpressionParser::parse_subscript(ExpressionPtr owner) {
  const auto parse_bound = [&] {
    return sees(":") || sees("]") ? make_literal(Value::none()) : parse_expression();
  };
  ExpressionPtr node = make(Type::item, std::move(owner));
  attach(*node, sees(":") ? parse_bound() : parse_expression());
  if (accept(":")) {
    node->type = Type::slice;
    attach(*node, parse_bound());
    attach(*node, accept(":") ? parse_bound() : make_literal(Value::none()));
  }
  expect("]");
  return node;
}

ExpressionPtr ExpressionParser::parse_primary() {
  if (peek().kind == TokenKind::string) return parse_string();
  if (peek().kind == TokenKind::integer || peek().kind == TokenKind::real) return parse_numeral();
  if (accept("true") || accept("True")) return make_literal(Value::boolean(true));
  if (accept("false") || accept("False")) return make_literal(Value::boolean(false));
  if (accept("none") || accept("None")) return make_literal(Value::none());
  if (peek().kind == TokenKind::name) return parse_variable();
  if (accept("[")) return parse_collection(Type::list, "]");
  if (accept("{")) return parse_collection(Type::dict, "}");
  if (!accept("(")) unexpected("an expression");
  ExpressionPtr inside = sees(")") ? make(Type::tuple) : parse_expressions();
  expect(")");
  return inside;
}

ExpressionPtr ExpressionParser::parse_variable() {
  ExpressionPtr node = make(Type::variable);
  const std::string& name = expect(TokenKind::name, "a name").text;
  node->value = Value::literal(name);
  node->symbol = symbols_.try_emplace(name, static_cast<Symbol>(symbols_.size())).first->second;
  if (node->symbol < reserved_symbols) ++reserved_uses[node->symbol];
  return node;
}

ExpressionPtr ExpressionParser::parse_string() {
  std::string text;
  while (peek().kind == TokenKind::string) text += take().text;
  return make_literal(Value::literal(text));
}

ExpressionPtr ExpressionParser::parse_numeral() {
  const Token& token = take();
  const std::string& text = token.text;
  const int base = text[1] == 'x' ? 16 : text[1] == 'o' ? 8 : text[1] == 'b' ? 2 : 10;
  if (token.kind == TokenKind::real) {
    if (const auto real = parse_number<double>(text)) return make_literal(Value::real(*real));
  } else if (const auto integer = parse_number<int64_t>(text.substr(base == 10 ? 0 : 2), base)) {
    return make_literal(Value::integer(*integer));
  }
  fail_on_syntax(token.line, fmt::format("'{}' is not a number of 64 bits", text));
}

ExpressionPtr ExpressionParser::parse_collection(Type type, std::string_view close) {
  ExpressionPtr node = make(type);
  while (has_item(close, node->operands.empty())) {
    attach(*node, parse_expression());
    if (type != Type::dict) continue;
    expect(":");
    attach(*node, parse_expression());
  }
  return node;
}

ExpressionPtr ExpressionParser::parse_builtin(Type type, ExpressionPtr subject) {
  ExpressionPtr node = make(type, std::move(subject));
  const bool is_filter = type == Type::filter;
  const std::string& name = expect(TokenKind::name, is_filter ? "a filter" : "a test").text;
  node->value = Value::literal(name);
  node->builtin = is_filter ? find_filter(name) : find_test(name);
  if (node->builtin == nullptr) unknown.push_back(node.get());
  return node;
}

ExpressionPtr ExpressionParser::parse_filter(ExpressionPtr subject) {
  ExpressionPtr node = parse_builtin(Type::filter, std::move(subject));
  return accept("(") ? parse_arguments(std::move(node)) : std::move(node);
}

ExpressionPtr ExpressionParser::parse_test(ExpressionPtr subject) {
  const bool negated = accept("not");
  ExpressionPtr node = parse_builtin(Type::test, std::move(subject));
  const TokenKind next = peek().kind;
  const bool bare_argument =
      next == TokenKind::string || next == TokenKind::integer || next == TokenKind::real ||
      sees("[") || sees("{") ||
      (next == TokenKind::name && !sees("else") && !sees("or") && !sees("and"));
  if (accept("(")) {
    node = parse_arguments(std::move(node));
  } else if (bare_argument) {
    attach(*node, parse_postfix(parse_primary()));
  }
  return negated ? make(Type::logical_not, std::move(node)) : std::move(node);
}

ExpressionPtr ExpressionParser::parse_arguments(ExpressionPtr call) {
  while (has_item(")", call->operands.size() == 1)) attach(*call, parse_argument());
  return call;
}

ExpressionPtr ExpressionParser::parse_argument() {
  if (accept("*")) return make(Type::spread, parse_expression());
  if (accept("**")) return make(Type::spread_dict, parse_expression());
  if (peek().kind != TokenKind::name || !sees("=", 1)) return parse_expression();
  ExpressionPtr node = make(Type::keyword);
  node->value = Value::literal(take().text);
  expect("=");
  attach(*node, parse_expression());
  return node;
}

}  // namespace tenon::jinja
