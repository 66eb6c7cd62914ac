#include "core/text/reply/python_notation.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tenon {
namespace {

using namespace grammar;

/// Between one kind of quote.
class PythonStringRules final : public StringRules {
 public:
  PythonStringRules(ReplyBuilder& reply, char32_t quote, Controls controls)
      : StringRules(reply.grammar(), literal_characters(quote, controls)), r_(reply) {}

 private:
  static CharSet literal_characters(char32_t quote, Controls controls) {
    const CharSet others = CharSet::of(std::u32string{quote, '\\'}).complement();
    return controls == Controls::escaped ? others.within({{' ', 0x10FFFF}}) : others;
  }

  static std::string spelling(char32_t character) {
    constexpr std::u32string_view named = U"\n\r\t\\'\"";
    const auto code = static_cast<uint32_t>(character);
    if (const size_t index = named.find(character); index != named.npos)
      return {'\\', "nrt\\'\""[index]};
    return code < 0x100     ? fmt::format("\\x{:02x}", code)
           : code < 0x10000 ? fmt::format("\\u{:04x}", code)
                            : fmt::format("\\U{:08x}", code);
  }

  static bool has_escape(char32_t c) {
    return c < ' ' || c >= 0x7F || c == '\\' || c == '\'' || c == '"';
  }

  Rule escape(char32_t character) {
    std::string json;
    append_json_escaped(json, encode_utf8(character));
    return grammar().sequence({r_.mark(Label::syntax, json), grammar().literal(spelling(character)),
                               r_.mark(Label::string)});
  }

  /// Python prints all of Latin-1 from U+00AE on.
  Rule escapes(const CharSet& characters) override {
    std::vector<Rule> options;
    for (char32_t c = 0; c <= 0xAD; ++c) {
      if (has_escape(c) && characters.contains(c)) options.push_back(escape(c));
    }
    options.push_back(coded("\\u", 4, characters.within({{0x100, 0xD7FF}, {0xE000, 0xFFFF}})));
    options.push_back(coded("\\U", 8, characters.within({{0x10000, 0x10FFFF}})));
    return grammar().choice(std::move(options));
  }

  Rule any_escape() override {
    return grammar().choice({escapes(CharSet::of(U"\n\r\t\\'\"")), coded("\\x", 2, {{0, 0xFF}}),
                             coded("\\u", 4, {{0, 0xD7FF}, {0xE000, 0xFFFF}}),
                             coded("\\U", 8, {{0x10000, 0x10FFFF}})});
  }

  /// The escapes of these characters that are a prefix and so many hexadecimal digits.
  Rule coded(const char* prefix, uint32_t digits, const CharSet& characters) {
    if (characters.is_empty()) return Grammar::never;
    Grammar& g = grammar();
    const auto [known, is_new] = coded_.try_emplace({digits, characters});
    if (!is_new) return known->second;
    std::vector<Rule> codes;
    for (const auto [first, last] : characters.ranges()) codes.push_back(hex(first, last, digits));
    return known->second =
               g.sequence({r_.mark(Label::syntax), g.literal(prefix), r_.mark(Label::code_point),
                           g.choice(std::move(codes)), r_.mark(Label::string)});
  }

  /// The numbers from `first` to `last`, in so many digits.
  Rule hex(uint32_t first, uint32_t last, uint32_t digits) {
    constexpr std::string_view all = "0123456789abcdef";
    if (digits == 0) return Grammar::nothing;
    Grammar& g = grammar();
    const uint32_t unit = 1U << 4 * (digits - 1);
    std::vector<Rule> options;
    while (first <= last) {
      // Either leading digits that any others can follow, or a single one.
      const uint32_t whole = first % unit == 0 ? (last + 1 - first) / unit : 0;
      const uint32_t end =
          whole > 0 ? first + whole * unit - 1 : std::min(first | (unit - 1), last);
      const Rule rest = whole > 0 ? g.repeat(g.bytes(byte_set(all)), {digits - 1, digits - 1})
                                  : hex(first % unit, end % unit, digits - 1);
      options.push_back(
          g.sequence({g.bytes(byte_set(all.substr(first / unit, std::max(whole, 1U)))), rest}));
      first = end + 1;
    }
    return g.choice(std::move(options));
  }

  Rule exactly(std::string_view text) override {
    std::vector<Rule> parts;
    for (const char32_t c : decode_utf8(text)) {
      parts.push_back(grammar().choice(
          {StringRules::exactly(encode_utf8(c)), has_escape(c) ? escape(c) : Grammar::never}));
    }
    return grammar().sequence(std::move(parts));
  }

  ReplyBuilder& r_;
  std::map<std::pair<uint32_t, CharSet>, Rule> coded_;
};

class PythonNotation final : public Notation {
 public:
  PythonNotation(ReplyBuilder& reply, Controls controls)
      : Notation(reply.grammar(), Coverage::complete),
        r_(reply),
        single_(reply, '\'', controls),
        double_(reply, '"', controls),
        also_(reply.control_token_in_string()),
        any_string_(in_either_quote({})) {}

  Rule string(const StringSet& strings) override {
    const bool is_any = strings.is_open_ended() && strings.length.min == 0;
    return is_any ? any_string_ : in_either_quote(strings);
  }

  Rule keyword(const OrderedJson& value) override {
    return grammar().sequence({r_.mark(Label::syntax, value.dump()),
                               grammar().literal(python_keyword(value)), r_.mark(Label::json)});
  }

 private:
  Rule in_either_quote(const StringSet& strings) {
    const auto quoted = [&](const char* text, StringRules& rules) {
      const Rule quote =
          grammar().sequence({r_.mark(Label::syntax, "\""), grammar().literal(text)});
      return grammar().sequence({quote, r_.mark(Label::string), rules.contents(strings, also_),
                                 quote, r_.mark(Label::json)});
    };
    return grammar().choice({quoted("'", single_), quoted("\"", double_)});
  }

  ReplyBuilder& r_;
  PythonStringRules single_;
  PythonStringRules double_;
  Rule also_;
  Rule any_string_;
};

}  // namespace

std::string_view python_keyword(const OrderedJson& null_or_boolean) {
  return null_or_boolean.is_null() ? "None" : null_or_boolean == true ? "True" : "False";
}

std::unique_ptr<Notation> make_python_notation(ReplyBuilder& reply, Controls controls) {
  return std::make_unique<PythonNotation>(reply, controls);
}

}  // namespace tenon
