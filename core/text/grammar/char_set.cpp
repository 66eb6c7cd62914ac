#include "core/text/grammar/char_set.hpp"

#include <algorithm>
#include <array>

#include "core/support/utf8.hpp"

namespace tenon::grammar {
namespace {

constexpr char32_t last_character = 0x10FFFF;

/// The encodings from `low` to `high`, which have one length.
Rule between(Grammar& g, std::string_view low, std::string_view high) {
  if (low == high) return g.literal(low);
  if (low.size() == 1) return g.range(low[0], high[0]);
  const std::string lowest(low.size() - 1, '\x80');
  const std::string highest(low.size() - 1, '\xBF');
  const auto part = [&](int first, int last, std::string_view from, std::string_view to) {
    return first > last ? Grammar::never : g.sequence({g.range(first, last), between(g, from, to)});
  };
  int first = static_cast<uint8_t>(low[0]);
  int last = static_cast<uint8_t>(high[0]);
  if (first == last) return part(first, last, low.substr(1), high.substr(1));
  std::vector<Rule> parts;
  if (low.substr(1) != lowest) {
    parts.push_back(part(first, first, low.substr(1), highest));
    ++first;
  }
  if (high.substr(1) != highest) {
    parts.push_back(part(last, last, lowest, high.substr(1)));
    --last;
  }
  parts.push_back(part(first, last, lowest, highest));
  return g.choice(std::move(parts));
}

}  // namespace

CharSet::CharSet(std::initializer_list<Range> ranges) {
  for (const Range& range : ranges) add(range);
}

CharSet CharSet::of(std::u32string_view characters) {
  CharSet set;
  for (const char32_t character : characters) set.add(Range{character, character});
  return set;
}

void CharSet::add(Range range) {
  const auto first = std::ranges::partition_point(
      ranges_, [&](const Range& other) { return other.last + 1 < range.first; });
  auto end = first;
  for (; end != ranges_.end() && end->first <= range.last + 1; ++end) {
    range = {std::min(range.first, end->first), std::max(range.last, end->last)};
  }
  ranges_.insert(ranges_.erase(first, end), range);
}

void CharSet::add(const CharSet& other) {
  for (const Range& range : other.ranges_) add(range);
}

CharSet CharSet::complement() const {
  CharSet rest;
  char32_t next = 0;
  for (const Range& range : ranges_) {
    if (range.first > next) rest.ranges_.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= last_character) rest.ranges_.push_back({next, last_character});
  return rest;
}

CharSet CharSet::without(const CharSet& other) const {
  CharSet outside = complement();
  outside.add(other);
  return outside.complement();
}

bool CharSet::contains(char32_t character) const {
  return std::ranges::any_of(ranges_, [&](const Range& range) {
    return range.first <= character && character <= range.last;
  });
}

Rule CharSet::encode(Grammar& grammar) const {
  // By the length of their encodings, and without the surrogates.
  static constexpr auto longer = std::to_array<Range>(
      {{0x80, 0x7FF}, {0x800, 0xD7FF}, {0xE000, 0xFFFF}, {0x10000, last_character}});
  ByteSet ascii;
  std::vector<Rule> options;
  for (const Range& range : ranges_) {
    for (char32_t c = range.first; c <= range.last && c < 0x80; ++c) ascii.set(c);
    for (const Range& band : longer) {
      const char32_t first = std::max(range.first, band.first);
      const char32_t last = std::min(range.last, band.last);
      if (first <= last) options.push_back(between(grammar, encode_utf8(first), encode_utf8(last)));
    }
  }
  options.push_back(grammar.bytes(ascii));
  return grammar.choice(std::move(options));
}

std::string encode_utf8(char32_t character) {
  if (character < 0x80) return {static_cast<char>(character)};
  const size_t size = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
  std::string bytes(size, 0);
  for (size_t i = size - 1; i > 0; --i, character >>= 6) {
    bytes[i] = static_cast<char>(0x80 | (character & 0x3F));
  }
  bytes[0] = static_cast<char>(0xFF00 >> size | character);
  return bytes;
}

std::u32string decode_utf8(std::string_view text) {
  std::string valid;
  utf8::append_repaired(valid, text);
  std::u32string characters;
  for (const char byte : valid) {
    const auto bits = static_cast<uint8_t>(byte);
    if (utf8::is_continuation(byte)) {
      characters.back() = characters.back() << 6 | (bits & 0x3F);
    } else {
      characters.push_back(bits < 0x80 ? bits : bits & (0x7F >> utf8::character_size(byte)));
    }
  }
  return characters;
}

}  // namespace tenon::grammar
