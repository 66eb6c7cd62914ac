#include "core/text/jinja/lexer.hpp"

#include <algorithm>

#include "core/support/parse_number.hpp"
#include "core/support/utf8.hpp"
#include "core/text/jinja/strings.hpp"
#include "core/text/jinja/unicode.hpp"

namespace tenon::jinja {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

/// Jinja reads every kind of line ending as "\n", and drops one at the very end.
std::string normalize_newlines(std::string_view source) {
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i).starts_with("\r\n")) continue;
    result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

size_t end_of_spaces(std::string_view text, size_t offset) {
  for (size_t next = offset; next < text.size() && is_space(next_character(text, next));) {
    offset = next;
  }
  return offset;
}

size_t start_of_spaces(std::string_view text) {
  size_t offset = text.size();
  for (size_t next = offset; next > 0 && is_space(previous_character(text, next));) offset = next;
  return offset;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    for (size_t open = find_opening(); open != npos; open = find_opening()) {
      const char type = source_[open + 1];
      const size_t raw_close = type == '%' ? match_bare_tag(open, "raw") : npos;
      emit_text_before(open);
      if (raw_close != npos) {
        read_raw(raw_close);
      } else if (type == '#') {
        skip_comment();
      } else {
        read_code(type == '%');
      }
    }
    if (!rest().empty()) emit(TokenKind::text, rest());
    emit(TokenKind::end, "");
    return std::move(tokens_);
  }

 private:
  std::string_view rest() const { return source_.substr(offset_); }
  char at(size_t offset) const { return offset < source_.size() ? source_[offset] : '\0'; }
  bool is_one_of(size_t offset, std::string_view set) const { return set.find(at(offset)) != npos; }

  void move_to(size_t offset) {
    line_ += static_cast<int>(std::ranges::count(rest().substr(0, offset - offset_), '\n'));
    offset_ = offset;
  }

  void emit(TokenKind kind, std::string_view text) {
    tokens_.push_back({kind, line_, std::string(text)});
  }

  size_t find_opening() const {
    size_t open = source_.find('{', offset_);
    while (open != npos && !is_one_of(open + 1, "{%#")) open = source_.find('{', open + 1);
    return open;
  }

  /// Emits the text up to the delimiter at `open`, trimmed as it asks, and moves past both.
  void emit_text_before(size_t open) {
    std::string_view text = source_.substr(offset_, open - offset_);
    const char sign = at(open + 2);
    if (sign == '-') {
      text = text.substr(0, start_of_spaces(text));
    } else if (sign != '+' && at(open + 1) != '{') {
      const size_t line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || offset_ == 0 || at(offset_ - 1) == '\n';
      if (starts_line && start_of_spaces(text) <= line_start) text = text.substr(0, line_start);
    }
    if (!text.empty()) emit(TokenKind::text, text);
    move_to(open + (sign == '-' || sign == '+' ? 3 : 2));
  }

  /// Moves past the closing delimiter whose sign, if any, is at `close`, and past what it trims.
  void skip_closing(size_t close, bool trims_newline) {
    const char sign = at(close);
    size_t end = close + (sign == '-' || sign == '+' ? 3 : 2);
    if (sign == '-') {
      end = end_of_spaces(source_, end);
    } else if (sign != '+' && trims_newline && at(end) == '\n') {
      ++end;
    }
    move_to(end);
  }

  bool closes_tag(size_t offset) const {
    return source_.substr(offset + (is_one_of(offset, "+-") ? 1 : 0)).starts_with("%}");
  }

  /// Where the tag at `open` closes, if it holds only `name`.
  size_t match_bare_tag(size_t open, std::string_view name) const {
    const size_t start = end_of_spaces(source_, open + (is_one_of(open + 2, "+-") ? 3 : 2));
    if (!source_.substr(start).starts_with(name)) return npos;
    const size_t close = end_of_spaces(source_, start + name.size());
    return closes_tag(close) ? close : npos;
  }

  void read_raw(size_t opening_close) {
    skip_closing(opening_close, false);
    for (size_t open = source_.find("{%", offset_); open != npos;
         open = source_.find("{%", open + 2)) {
      const size_t close = match_bare_tag(open, "endraw");
      if (close == npos) continue;
      emit_text_before(open);
      return skip_closing(close, true);
    }
    fail_on_syntax(line_, "'raw' has no 'endraw'");
  }

  void skip_comment() {
    const size_t close = source_.find("#}", offset_);
    if (close == npos) fail_on_syntax(line_, "a comment is not closed");
    skip_closing(close > offset_ && is_one_of(close - 1, "+-") ? close - 1 : close, true);
  }

  void read_code(bool tag) {
    const int first_line = line_;
    emit(tag ? TokenKind::tag_begin : TokenKind::output_begin, tag ? "{%" : "{{");
    open_braces_ = 0;
    while (true) {
      move_to(end_of_spaces(source_, offset_));
      if (rest().empty()) fail_on_syntax(first_line, tag ? "'{%' has no '%}'" : "'{{' has no '}}'");
      const bool closes =
          tag ? closes_tag(offset_) : rest().starts_with("}}") || rest().starts_with("-}}");
      if (closes && open_braces_ <= 0) break;
      read_token();
    }
    emit(tag ? TokenKind::tag_end : TokenKind::output_end, tag ? "%}" : "}}");
    skip_closing(offset_, tag);
  }

  void read_token() {
    if (is_one_of(offset_, "'\"")) return read_string();
    if (is_one_of(offset_, decimal_digits)) return read_number();
    size_t end = offset_;
    for (size_t next = end; next < source_.size(); end = next) {
      const char32_t character = next_character(source_, next);
      if (character != '_' && !is_alphanumeric(character)) break;
    }
    if (end == offset_) return read_symbol();
    emit(TokenKind::name, rest().substr(0, end - offset_));
    offset_ = end;
  }

  void read_symbol() {
    static constexpr std::string_view pairs[] = {"==", "!=", "<=", ">=", "//", "**"};
    const bool paired = std::ranges::count(pairs, rest().substr(0, 2)) > 0;
    if (!paired && !is_one_of(offset_, "+-*/%~[](){}<>=.:|,")) {
      fail_on_syntax(line_, "unexpected '" + to_utf8(next_character(source_, offset_)) + "'");
    }
    if (at(offset_) == '{') ++open_braces_;
    if (at(offset_) == '}') --open_braces_;
    emit(TokenKind::symbol, rest().substr(0, paired ? 2 : 1));
    offset_ += paired ? 2 : 1;
  }

  size_t end_of_run(size_t offset, std::string_view set) const {
    return std::min(source_.find_first_not_of(set, offset), source_.size());
  }

  void read_number() {
    constexpr std::string_view digits = "0123456789_";
    size_t end = end_of_run(offset_, digits);
    TokenKind kind = TokenKind::integer;
    if (at(offset_) == '0' && is_one_of(offset_ + 1, "xob")) {
      end = end_of_run(offset_ + 2, "0123456789abcdefABCDEF_");
    } else if (at(offset_ - 1) != '.') {  // `rows.0.1` is two lookups.
      const size_t integer_end = end;
      if (at(end) == '.' && is_one_of(end + 1, decimal_digits)) end = end_of_run(end + 1, digits);
      const size_t exponent = end + (is_one_of(end + 1, "+-") ? 2 : 1);
      if (is_one_of(end, "eE") && is_one_of(exponent, decimal_digits)) {
        end = end_of_run(exponent, digits);
      }
      if (end > integer_end) kind = TokenKind::real;
    }
    emit(kind, rest().substr(0, end - offset_));
    std::erase(tokens_.back().text, '_');
    offset_ = end;
  }

  void read_string() {
    std::string text;
    size_t i = offset_ + 1;
    while (i < source_.size() && at(i) != at(offset_)) {
      const char byte = source_[i++];
      if (byte == '\\') {
        text += read_escape(i);
      } else {
        text += byte;
      }
    }
    if (i >= source_.size()) fail_on_syntax(line_, "a string is not closed");
    emit(TokenKind::string, text);
    move_to(i + 1);
  }

  /// Decodes what follows a backslash. As in Python, an unknown escape stands for itself.
  std::string read_escape(size_t& i) const {
    constexpr std::string_view letters = "abfnrtv\\'\"";
    constexpr std::string_view meanings = "\a\b\f\n\r\t\v\\'\"";
    const char letter = at(i);
    if (letter >= '0' && letter <= '7') {
      const std::string_view octal = source_.substr(i, 3);
      return read_code_point(i, std::min(octal.find_first_not_of("01234567"), octal.size()), 8);
    }
    if (letter == 'N') fail_on_syntax(line_, "'\\N' escapes are not supported");
    if (letter != '\n' && !is_one_of(i, "xuU") && !is_one_of(i, letters)) return "\\";
    ++i;
    if (letter == '\n') return "";
    if (const size_t index = letters.find(letter); index != npos) return {meanings[index]};
    return read_code_point(i, letter == 'x' ? 2 : letter == 'u' ? 4 : 8, 16);
  }

  std::string read_code_point(size_t& i, size_t length, int base) const {
    const std::string_view digits = source_.substr(i, length);
    const uint32_t code = parse_number<uint32_t>(digits, base).value_or(UINT32_MAX);
    const bool surrogate = code >= 0xD800 && code < 0xE000;
    if (digits.size() != length || code > 0x10FFFF || surrogate) {
      fail_on_syntax(line_, "a string has an escape that names no character");
    }
    i += length;
    return to_utf8(code);
  }

  std::string_view source_;
  size_t offset_ = 0;
  int line_ = 1;
  int open_braces_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  constexpr size_t largest = 1U << 20;
  if (source.size() > largest) {
    fail(ErrorKind::invalid_file, "template is longer than {} bytes", largest);
  }
  if (!utf8::is_valid(source)) fail(ErrorKind::invalid_file, "template is not valid UTF-8");
  return Lexer(normalize_newlines(source)).run();
}

void fail_on_syntax(int line, std::string_view problem) {
  fail(ErrorKind::invalid_file, "template line {}: {}", line, problem);
}

}  // namespace tenon::jinja
