#include <algorithm>
#include <utility>

#include "core/text/grammar/pattern.hpp"

namespace tenon::grammar {
namespace {

using PatternKind = Pattern::Kind;

constexpr size_t max_pattern_depth = 32;
constexpr size_t max_expression_bytes = 8192;

[[noreturn]] void refuse(const char* what) { throw UnsupportedPattern(what); }

/// A class such as \d, or one character.
struct Atom {
  CharSet set;
  std::optional<char32_t> single;

  static Atom of(char32_t character) { return {{{character, character}}, character}; }
};

class PatternParser {
 public:
  explicit PatternParser(std::u32string_view text) : rest_(text) {}

  Pattern run() {
    Pattern pattern = choice(0);
    if (!rest_.empty()) refuse("has a parenthesis that closes nothing");
    return pattern;
  }

 private:
  bool take(std::u32string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t next() {
    if (rest_.empty()) refuse("ends too early");
    const char32_t character = rest_.front();
    rest_.remove_prefix(1);
    return character;
  }

  Pattern choice(size_t depth) {
    if (depth > max_pattern_depth) refuse("is nested too deeply");
    Pattern options{PatternKind::choice};
    do {
      Pattern& sequence = options.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        sequence.parts.push_back(repeated(element(depth)));
      }
    } while (take(U"|"));
    return options.parts.size() == 1 ? std::move(options.parts.front()) : std::move(options);
  }

  Pattern element(size_t depth) {
    if (take(U"^")) return {PatternKind::start};
    if (take(U"$")) return {PatternKind::end};
    if (take(U"(")) return group(depth);
    if (take(U"[")) return {PatternKind::character, {}, bracket()};
    if (take(U"."))
      return {PatternKind::character, {}, CharSet::of(U"\n\r\u2028\u2029").complement()};
    if (rest_.find_first_of(U"*+?") == 0) refuse("repeats nothing");
    return {PatternKind::character, {}, atom().set};
  }

  Pattern group(size_t depth) {
    if (take(U"?=") || take(U"?!") || take(U"?<=") || take(U"?<!")) refuse("uses lookaround");
    if (take(U"?<") || take(U"?P<")) {
      while (next() != '>') {
      }
    } else if (!take(U"?:") && take(U"?")) {
      refuse("uses flags");
    }
    Pattern inside = choice(depth + 1);
    if (!take(U")")) refuse("has a parenthesis that is not closed");
    return inside;
  }

  Pattern repeated(Pattern part) {
    const std::optional<Counts> counts = quantifier();
    if (!counts) return part;
    take(U"?");  // A lazy repeat matches the same texts.
    Pattern repeat{.kind = PatternKind::repeat, .counts = *counts};
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  std::optional<Counts> quantifier() {
    if (take(U"*")) return Counts{};
    if (take(U"+")) return Counts{1};
    if (take(U"?")) return Counts{0, 1};
    const std::u32string_view before = rest_;
    if (const auto min = take(U"{") ? number() : std::nullopt) {
      const uint32_t max = take(U",") ? number().value_or(unbounded) : *min;
      if (take(U"}")) return Counts{*min, max};
    }
    rest_ = before;  // Any other brace stands for itself.
    return std::nullopt;
  }

  std::optional<uint32_t> number() {
    std::optional<uint64_t> value;
    while (!rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9') {
      value = std::min<uint64_t>(value.value_or(0) * 10 + (next() - '0'), unbounded - 1);
    }
    return value;
  }

  CharSet bracket() {
    const bool is_negated = take(U"^");
    CharSet set;
    while (!take(U"]")) {
      const Atom first = atom();
      set.add(first.set);
      if (!first.single || rest_.starts_with(U"-]") || !take(U"-")) continue;
      const Atom last = atom();
      if (!last.single || *last.single < *first.single) refuse("has a range that is not one");
      set.add(CharSet::Range{*first.single, *last.single});
    }
    return is_negated ? set.complement() : set;
  }

  Atom atom() {
    if (!take(U"\\")) return Atom::of(next());
    const CharSet digits{{'0', '9'}};
    const CharSet word{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    const CharSet spaces{{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
                         {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                         {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    const char32_t name = next();
    switch (name) {
      case 'd': return {digits};
      case 'D': return {digits.complement()};
      case 'w': return {word};
      case 'W': return {word.complement()};
      case 's': return {spaces};
      case 'S': return {spaces.complement()};
      case 'f': return Atom::of('\f');
      case 'n': return Atom::of('\n');
      case 'r': return Atom::of('\r');
      case 't': return Atom::of('\t');
      case 'v': return Atom::of('\v');
      case 'x': return Atom::of(hexadecimal(2));
      case 'u': return Atom::of(hexadecimal(4));
      default: break;
    }
    if (name != '_' && word.contains(name))
      refuse("uses a backreference, a boundary or a property");
    return Atom::of(name);
  }

  char32_t hexadecimal(size_t digits) {
    char32_t value = 0;
    for (size_t i = 0; i < digits; ++i) {
      const size_t digit = std::u32string_view(U"0123456789abcdefABCDEF").find(next());
      if (digit == std::u32string_view::npos) refuse("has a bad escape");
      value = value * 16 + (digit < 16 ? digit : digit - 6);
    }
    if (value >= 0xD800 && value < 0xE000) refuse("names half a character");
    return value;
  }

  std::u32string_view rest_;
};

}  // namespace

Pattern parse_pattern(std::string_view expression) {
  if (expression.size() > max_expression_bytes) refuse("is too long");
  return PatternParser(decode_utf8(expression)).run();
}

}  // namespace tenon::grammar
