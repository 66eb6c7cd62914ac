#include "core/text/reply/python_notation.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tenon {
namespace {

using namespace grammar;

/// Between one kind of quote.
class PythonStringRules final : public StringRules {
 public:
  PythonStringRules(ReplyBuilder& reply, char32_t quote)
      : StringRules(reply.grammar(), CharSet{{0, 0x1F}, {quote, quote}, {'\\', '\\'}}.complement()),
        r_(reply) {}

 private:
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

  /// Of a whole set, those up to the last that Latin-1 cannot print.
  Rule escapes(const CharSet& characters) override {
    std::vector<Rule> options;
    for (char32_t c = 0; c <= 0xAD; ++c) {
      if (has_escape(c) && characters.contains(c)) options.push_back(escape(c));
    }
    return grammar().choice(std::move(options));
  }

  Rule any_escape() override {
    Grammar& g = grammar();
    const auto hex = [&](uint32_t count) {
      return g.repeat(g.bytes(byte_set("0123456789abcdef")), {count, count});
    };
    const auto coded = [&](const char* prefix, Rule digits) {
      return g.sequence({r_.mark(Label::syntax), g.literal(prefix), r_.mark(Label::code_point),
                         digits, r_.mark(Label::string)});
    };
    const Rule no_surrogate = g.choice({g.sequence({g.bytes(byte_set("0123456789abcef")), hex(3)}),
                                        g.sequence({g.literal("d"), g.range('0', '7'), hex(2)})});
    const Rule plane = g.choice(
        {g.sequence({g.literal("0"), g.bytes(byte_set("123456789abcdef"))}), g.literal("10")});
    return g.choice({escapes(CharSet::of(U"\n\r\t\\'\"")), coded("\\x", hex(2)),
                     coded("\\u", no_surrogate), coded("\\U00", g.sequence({plane, hex(4)}))});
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
};

class PythonNotation final : public Notation {
 public:
  explicit PythonNotation(ReplyBuilder& reply)
      : Notation(reply.grammar(), Coverage::complete),
        r_(reply),
        single_(reply, '\''),
        double_(reply, '"'),
        also_(reply.control_token_in_string()) {}

  Rule string(const StringSet& strings) override {
    const auto quoted = [&](const char* text, StringRules& rules) {
      const Rule quote =
          grammar().sequence({r_.mark(Label::syntax, "\""), grammar().literal(text)});
      return grammar().sequence({quote, r_.mark(Label::string), rules.contents(strings, also_),
                                 quote, r_.mark(Label::json)});
    };
    return grammar().choice({quoted("'", single_), quoted("\"", double_)});
  }

  Rule keyword(const OrderedJson& value) override {
    return grammar().sequence({r_.mark(Label::syntax, value.dump()),
                               grammar().literal(python_keyword(value)), r_.mark(Label::json)});
  }

 private:
  ReplyBuilder& r_;
  PythonStringRules single_;
  PythonStringRules double_;
  Rule also_;
};

}  // namespace

std::string_view python_keyword(const OrderedJson& null_or_boolean) {
  return null_or_boolean.is_null() ? "None" : null_or_boolean == true ? "True" : "False";
}

std::unique_ptr<Notation> make_python_notation(ReplyBuilder& reply) {
  return std::make_unique<PythonNotation>(reply);
}

}  // namespace tenon
