#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/grammar/grammar.hpp"

namespace tenon::grammar {

/// A set of Unicode characters.
class CharSet {
 public:
  struct Range {
    char32_t first;
    char32_t last;

    auto operator<=>(const Range&) const = default;
  };

  CharSet() = default;
  CharSet(std::initializer_list<Range> ranges);

  static CharSet all() { return CharSet().complement(); }
  static CharSet of(std::u32string_view characters);

  void add(Range range);
  void add(const CharSet& other);
  CharSet complement() const;
  CharSet within(const CharSet& other) const { return without(other.complement()); }
  CharSet without(const CharSet& other) const;

  auto operator<=>(const CharSet&) const = default;

  bool contains(char32_t character) const;
  bool is_empty() const { return ranges_.empty(); }
  const std::vector<Range>& ranges() const { return ranges_; }

  /// One of them, in UTF-8.
  Rule encode(Grammar& grammar) const;

 private:
  std::vector<Range> ranges_;  ///< Ascending, with gaps between them.
};

std::string encode_utf8(char32_t character);

/// Invalid bytes become U+FFFD.
std::u32string decode_utf8(std::string_view text);

}  // namespace tenon::grammar
