// Gemma 4:  <|tool_call>call:f{a:1,b:<|"|>text<|"|>}<tool_call|>
//
// It is JSON with bare keys, and raw strings between two marks. Nothing is escaped, so a text may
// have several readings. The one with the most values wins, and of those the one whose keys end
// first.

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/support/text.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view opener = "<|tool_call>";
constexpr std::string_view closer = "<tool_call|>";
constexpr std::string_view quote_tag = "<|\"|>";
constexpr std::string_view punctuation = ":{}[]";

CharSet all_but(std::u32string_view characters) { return CharSet::of(characters).complement(); }

/// So that a declared key wins against an undeclared one that resembles it.
constexpr int64_t cost_of_lookalike = 1;

class GemmaKeys final : public Notation {
 public:
  GemmaKeys(ReplyBuilder& reply, Notation& values, bool is_outermost)
      : Notation(reply.grammar()),
        r_(reply),
        g_(reply.grammar()),
        values_(values),
        any_(g_),
        segment_(g_, all_but(U":")),
        flat_(g_, all_but(U"{}[]")),
        lookalike_(g_.unusual(g_.score(cost(Tier::arguments, cost_of_lookalike)))) {
    // After a colon brackets come in pairs, or a key could take in any part of the structure. Any
    // other key is a last resort, and takes in as little as it can.
    last_resort_ = g_.last_resort(g_.score(cost(Tier::arguments, 1)));
    const Rule costly = g_.repeat(g_.sequence({CharSet::all().encode(g_), last_resort_}));
    with_punctuation_ = g_.sequence({costly, g_.bytes(byte_set(punctuation)), costly});
    const Rule flat = flat_.contents({});
    const Rule piece = g_.choice({all_but(U"{}[]").encode(g_),
                                  g_.sequence({g_.literal("{"), flat, g_.literal("}")}),
                                  g_.sequence({g_.literal("["), flat, g_.literal("]")})});
    spaces_ = g_.repeat(g_.bytes(byte_set(" \n")));
    from_colon_ = g_.sequence({g_.literal(":"), g_.repeat(piece)});
    behind_space_ = g_.sequence({g_.bytes(byte_set(" \n")), segment_.contents({})});
    // Inside another object, a brace that could close an empty one does so.
    const Rule unclosing =
        g_.optional(g_.sequence({all_but(U",}]: \n").encode(g_), segment_.contents({})}));
    from_brace_ = g_.sequence({g_.literal("}"), is_outermost ? segment_.contents({}) : unclosing});
  }

  Rule string(const StringSet& strings) override {
    const Rule bare =
        g_.sequence({r_.mark(Label::key, "\""), contents(strings), r_.mark(Label::json, "\"")});
    const bool is_undeclared = strings.kind == StringSet::Kind::other;
    return is_undeclared ? bare : g_.choice({g_.unusual(values_.string(strings)), bare});
  }

 private:
  Rule contents(const StringSet& strings) {
    if (strings.kind == StringSet::Kind::one) return any_.contents(strings);
    if (strings.kind == StringSet::Kind::other ||
        (strings.is_open_ended() && strings.length.min == 0)) {
      return other_than(strings.names);
    }
    return g_.choice({segment_.contents(strings), g_.unusual(any_.contents(strings))});
  }

  /// A colon usually ends a key, and a brace an empty object. A declared key behind white space is
  /// that key, if it can be.
  Rule other_than(std::span<const std::string> declared) {
    std::vector<std::string> names;
    std::vector<std::string> before_colons;
    for (const std::string& name : declared) {
      names.push_back(name.substr(std::min(name.find_first_not_of(" \n"), name.size())));
      if (contains(name, ":"))
        before_colons.push_back(names.back().substr(0, names.back().find(':')));
    }
    const auto segment = [&](std::span<const std::string> avoided) {
      const StringSet others{
          .kind = StringSet::Kind::other, .names = avoided, .first = all_but(U"}\n ")};
      return g_.sequence({spaces_, segment_.contents(others)});
    };
    const auto has_brace = [](const std::string& name) { return name.starts_with('}'); };
    const Rule braced = std::ranges::any_of(declared, has_brace) ? Grammar::never : from_brace_;
    const Rule with_colon = g_.sequence({g_.choice({segment(before_colons), braced}), from_colon_});
    return g_.choice({segment(names), g_.unusual(braced),
                      declared.empty() ? with_colon : g_.unusual(with_colon),
                      g_.sequence({lookalike_, lookalikes(declared)}),
                      g_.sequence({last_resort_, punctuated(declared)})});
  }

  /// The undeclared keys, or at least those with punctuation, which take no rules of their own.
  Rule punctuated(std::span<const std::string> declared) {
    const auto is_odd = [](const std::string& name) {
      return name.find_first_of(punctuation) != std::string::npos;
    };
    if (std::ranges::none_of(declared, is_odd)) return with_punctuation_;
    return any_.contents({.kind = StringSet::Kind::other, .names = declared});
  }

  /// Keys that `other_than` would take for declared ones: " a" beside "a", "dc:b" beside "dc:a".
  Rule lookalikes(std::span<const std::string> declared) {
    const auto is_odd = [](const std::string& name) {
      return contains(name, ":") || name.find_first_of(" \n") == 0;
    };
    if (std::ranges::any_of(declared, is_odd))
      return flat_.contents({.kind = StringSet::Kind::other, .names = declared});
    return declared.empty() ? Grammar::never : behind_space_;
  }

  ReplyBuilder& r_;
  Grammar& g_;
  Notation& values_;
  StringRules any_;
  StringRules segment_;
  StringRules flat_;
  Rule lookalike_;
  Rule last_resort_;
  Rule with_punctuation_;
  Rule spaces_;
  Rule behind_space_;
  Rule from_colon_;
  Rule from_brace_;
};

class Values final : public Notation {
 public:
  explicit Values(ReplyBuilder& reply)
      : Notation(reply.grammar(), Coverage::complete),
        r_(reply),
        g_(reply.grammar()),
        raw_(g_),
        keys_(reply, *this, false),
        colon_(r_.spaced(": ")),
        counted_(r_.counting_key()) {
    const Rule quote = r_.marker(quote_tag);
    const bool is_control = r_.style().is_control_tag(quote_tag);
    // A control token is no text, and so a string can hold one only where it could not end.
    const Rule quotes = is_control ? g_.unusual(g_.repeat(quote, {1})) : Grammar::never;
    const Rule marker = r_.control_token_in_string(quote_tag);
    also_ =
        g_.choice({marker, g_.sequence({quotes, g_.choice({all_but(U",}]").encode(g_), marker})})});
    open_ = g_.sequence({r_.mark(Label::syntax, "\""), quote, r_.mark(Label::string)});
    close_ = g_.sequence({r_.mark(Label::syntax, "\""), quote,
                          is_control ? Grammar::nothing : g_.soft_cut(),
                          g_.score(cost(Tier::arguments, cost_of_value)), r_.mark(Label::json)});
    open_ended_close_ = g_.choice({close_, g_.sequence({quotes, close_}),
                                   r_.giving_up(r_.marker(closer), raw_.contents({}, also_))});
  }

  Rule string(const StringSet& strings) override {
    return g_.sequence({open_, raw_.contents(strings, also_),
                        strings.is_open_ended() ? open_ended_close_ : close_});
  }

  /// The first templates wrote Python's None.
  Rule keyword(const OrderedJson& value) override {
    if (!value.is_null()) return Notation::keyword(value);
    return g_.choice(
        {Notation::keyword(value),
         g_.sequence({r_.mark(Label::syntax, "null"), g_.literal("None"), r_.mark(Label::json)})});
  }

  Notation& keys() override { return keys_; }

  Rule entry(Rule key, const ValueRules& value) override {
    return g_.sequence({key, colon_, counted_, value(types::all, *this)});
  }

  Rule object(Rule entries) override {
    return g_.sequence(
        {r_.mark(Label::object), Notation::object(entries), r_.mark(Label::object_end)});
  }

 private:
  ReplyBuilder& r_;
  Grammar& g_;
  StringRules raw_;
  GemmaKeys keys_;
  Rule colon_;
  Rule counted_;
  Rule also_;
  Rule open_;
  Rule close_;
  Rule open_ended_close_;
};

/// The outermost object, whose first brace is part of the call's head.
class Arguments final : public Notation {
 public:
  explicit Arguments(ReplyBuilder& reply)
      : Notation(reply.grammar(), Coverage::complete),
        r_(reply),
        values_(reply),
        keys_(reply, values_, true) {}

  Notation& keys() override { return keys_; }
  Rule entry(Rule key, const ValueRules& value) override { return values_.entry(key, value); }
  Rule object(Rule entries) override {
    return grammar().sequence(
        {r_.mark(Label::json, "{"), space(), entries, space(), grammar().literal("}")});
  }

 private:
  ReplyBuilder& r_;
  Values values_;
  GemmaKeys keys_;
};

ReplyRules rules(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  Arguments arguments(r);
  const std::vector<ReplyBuilder::Tool> tools = r.compile_tools({&arguments});
  const auto rest = [&](Rule commit) {
    return g.sequence({g.literal("call:"), r.any_tool(tools, g.sequence({g.literal("{"), commit})),
                       r.marker(closer)});
  };
  return with_tagged_calls(r, {.opener = r.marker(opener),
                               .signal_bytes = "c",
                               .signal_text = "all:",
                               .rest = rest,
                               .has_raw_strings = true});
}

bool is_written_in(std::string_view prompt) { return contains(prompt, "<|tool_call>call:probe{"); }

}  // namespace

const CallSyntax& gemma_syntax() {
  static const CallSyntax syntax{
      is_written_in, rules, {opener, closer, quote_tag}, {"<|tool_response>"}, "<tool_response|>"};
  return syntax;
}

}  // namespace tenon
