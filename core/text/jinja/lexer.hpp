#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/support/error.hpp"

namespace tenon::jinja {

enum class TokenKind {
  text,
  output_begin,
  output_end,
  tag_begin,
  tag_end,
  name,
  string,
  integer,
  real,
  symbol,
  end,
};

struct Token {
  TokenKind kind = TokenKind::end;
  int line = 0;
  std::string text;  ///< Without a string's quotes and escapes, or a number's underscores.
};

/// Splits a template into tokens, of which the last is `end`. Comments are dropped, and whitespace
/// is trimmed as with Jinja's `trim_blocks` and `lstrip_blocks`.
std::vector<Token> tokenize(std::string_view source);

[[noreturn]] void fail_on_syntax(int line, std::string_view problem);

}  // namespace tenon::jinja
