#include "core/text/grammar/string_rules.hpp"

#include <algorithm>
#include <utility>

#include "core/text/grammar/json_document.hpp"
#include "core/text/grammar/lexicon.hpp"

namespace tenon::grammar {
namespace {

constexpr size_t longest_avoided_name = 256;

CharSet escaped_in_json() { return {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}; }

std::string in_json(std::string_view text) {
  std::string spelling;
  append_json_escaped(spelling, text);
  return spelling;
}

}  // namespace

Rule StringRules::contents(const StringSet& strings, Rule also) {
  switch (strings.kind) {
    case StringSet::Kind::one: return exactly(strings.text);
    case StringSet::Kind::matching: return spell(*strings.pattern);
    case StringSet::Kind::other: return other_than(strings.names, strings.first);
    case StringSet::Kind::any: break;
  }
  const Rule one = g_.choice({any_character(), strings.is_open_ended() ? also : Grammar::never});
  return g_.repeat(one, strings.length, takes_plain(CharSet::all()));
}

Rule StringRules::exactly(std::string_view text) {
  const bool is_writable = CharSet::of(decode_utf8(text)).without(literal_).is_empty();
  return is_writable ? g_.literal(text) : Grammar::never;
}

Rule StringRules::character(const CharSet& set) {
  const auto [found, is_new] = characters_.try_emplace(set);
  if (is_new) found->second = g_.choice({set.within(literal_).encode(g_), escapes(set)});
  return found->second;
}

Rule StringRules::any_character() {
  if (!any_character_) any_character_ = g_.choice({literal_.encode(g_), any_escape()});
  return *any_character_;
}

bool StringRules::takes_plain(const CharSet& set) const {
  CharSet marks = CharSet::of(decode_utf8(Lexicon::marks));
  marks.add(CharSet::Range{0, 0x1F});
  return set.within(literal_).complement().without(marks).is_empty();
}

Rule StringRules::spell(const Pattern& pattern) {
  if (pattern.kind == Pattern::Kind::character) return character(pattern.characters);
  std::vector<Rule> parts;
  parts.reserve(pattern.parts.size());
  for (const Pattern& part : pattern.parts) parts.push_back(spell(part));
  if (pattern.kind == Pattern::Kind::choice) return g_.choice(std::move(parts));
  if (pattern.kind == Pattern::Kind::sequence) return g_.sequence(std::move(parts));
  return g_.repeat(parts.front(), pattern.counts, takes_plain(pattern.parts.front().characters));
}

/// Along a name each character has one spelling, so that no escape can spell that name.
Rule StringRules::other_than(std::span<const std::string> names, const CharSet& first) {
  std::vector<std::u32string> sorted;
  for (const std::string& name : names) {
    if (name.size() > longest_avoided_name) return Grammar::never;
    sorted.push_back(decode_utf8(name));
  }
  std::ranges::sort(sorted);
  return after_prefix(sorted, 0, first);
}

/// `names` share their first `length` characters, which have been written.
Rule StringRules::after_prefix(std::span<const std::u32string> names, size_t length,
                               const CharSet& next) {
  std::vector<Rule> options;
  if (names.empty() || names.front().size() > length) options.push_back(Grammar::nothing);
  while (!names.empty() && names.front().size() == length) names = names.subspan(1);
  CharSet others = next;
  while (!names.empty()) {
    const char32_t first = names.front()[length];
    const size_t count =
        std::ranges::find_if(names, [&](const auto& name) { return name[length] != first; }) -
        names.begin();
    if (next.contains(first)) {
      options.push_back(
          g_.sequence({character({{first, first}}),
                       after_prefix(names.first(count), length + 1, CharSet::all())}));
    }
    others = others.without({{first, first}});
    names = names.subspan(count);
  }
  options.push_back(leaving(others));
  return g_.choice(std::move(options));
}

/// One of `others`, which leaves the path of every name, and then any text.
Rule StringRules::leaving(const CharSet& others) {
  const auto [found, is_new] = leavings_.try_emplace(others);
  if (is_new) {
    found->second = g_.sequence({character(others), contents({})});
  }
  return found->second;
}

JsonStringRules::JsonStringRules(Grammar& grammar)
    : StringRules(grammar, escaped_in_json().complement()) {}

Rule JsonStringRules::escapes(const CharSet& characters) {
  const CharSet escaped = escaped_in_json().within(characters);
  std::vector<Rule> options;
  for (char c = 0; c <= '\\'; ++c) {
    if (escaped.contains(c)) options.push_back(grammar().literal(in_json({&c, 1}).substr(1)));
  }
  if (options.empty()) return Grammar::never;
  return grammar().sequence({grammar().literal("\\"), grammar().choice(std::move(options))});
}

Rule JsonStringRules::any_escape() {
  Grammar& g = grammar();
  const auto one_of = [&](std::string_view bytes) { return g.bytes(byte_set(bytes)); };
  const Rule hex = one_of("0123456789abcdefABCDEF");
  const Rule d = one_of("dD");
  const Rule code = g.choice({
      g.sequence({one_of("0123456789abcefABCEF"), hex, hex, hex}),
      g.sequence({d, one_of("01234567"), hex, hex}),
      g.sequence(
          {d, one_of("89abAB"), hex, hex, g.literal("\\u"), d, one_of("cdefCDEF"), hex, hex}),
  });
  return g.sequence(
      {g.literal("\\"), g.choice({one_of("\"\\/bfnrt"), g.sequence({g.literal("u"), code})})});
}

Rule JsonStringRules::exactly(std::string_view text) { return grammar().literal(in_json(text)); }

}  // namespace tenon::grammar
