#pragma once

#include "core/text/jinja/value.hpp"

// Python's string operations, shared by filters and methods. Each keeps the origin of every byte.

namespace tenon::jinja {

inline constexpr size_t npos = std::string_view::npos;

enum class Side { left, right, both };

enum class Case {
  lower,
  upper,
  capitalized,
  title,         ///< `str.title`: a word starts after anything that has no case.
  spaced_title,  ///< The `title` filter: a word starts after a space, a hyphen or a bracket.
};

/// The byte offset of the first `needle` at or after `from`, or npos. Linear time.
size_t find_text(Sandbox& sandbox, std::string_view text, std::string_view needle, size_t from = 0);
size_t find_last_text(Sandbox& sandbox, std::string_view text, std::string_view needle);

/// Strips whitespace if `characters` is not given.
Value strip(Sandbox& sandbox, const Value& text, const Value& characters, Side side);

/// Splits at whitespace if `separator` is not given. A negative `limit` is no limit.
Value split(Sandbox& sandbox, const Value& text, const Value& separator, int64_t limit, Side from);
Value split_lines(Sandbox& sandbox, const Value& text, bool keep_ends);

Value replace(Sandbox& sandbox, const Value& text, const Value& old, const Value& replacement,
              int64_t limit);
Value change_case(Sandbox& sandbox, const Value& text, Case wanted);

/// Widens `text` to `width` characters with `fill`, which goes on `side`.
Value pad(Sandbox& sandbox, const Value& text, int64_t width, const Value& fill, Side side);

/// `text` as markup. What is markup already is left alone.
Value escape_html(Sandbox& sandbox, const Value& text);

}  // namespace tenon::jinja
