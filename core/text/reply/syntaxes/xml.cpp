// Qwen3.5, Qwen3-Coder, Nemotron 3 and LFM3:
//
//   <tool_call>\n<function=f>\n<parameter=a>\nVALUE\n</parameter>\n</function>\n</tool_call>
//
// A string is raw text and has no quotes, so a call may have several readings. docs/tools.md states
// which one wins, and the costs here are that rule.

#include <algorithm>
#include <ranges>

#include <nlohmann/json.hpp>

#include "core/support/text.hpp"
#include "core/text/chat/tool_limits.hpp"
#include "core/text/reply/python_notation.hpp"
#include "core/text/reply/raw_arguments.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view opener = "<tool_call>";
constexpr std::string_view closer = "</tool_call>";
constexpr std::string_view function_open = "<function=";
constexpr std::string_view function_close = "</function>";
constexpr std::string_view before_close = "\n</parameter>\n";
constexpr std::string_view between_calls = "\n</tool_call>\n<tool_call>";

/// Models write an empty value with one line end, as when an edit deletes a text. Right behind an
/// empty string, this outweighs the cost of the loose notation.
Cost cost_of_short_close(const Reading& reading) {
  const size_t value = reading.mark_count() - 2;
  const bool is_empty = static_cast<Label>(reading.mark(value).label) == Label::string &&
                        reading.text_after(value).empty() &&
                        reading.text.ends_with("\n</parameter>");
  return cost(Tier::spelling, is_empty ? -2 : 0);
}

/// The next opening tag that begins a call, and is not just mentioned.
size_t find_head(std::string_view text, size_t from) {
  for (size_t at = from; (at = text.find(function_open, at)) != std::string_view::npos; ++at) {
    const std::string_view rest = text.substr(at + function_open.size());
    const size_t end = rest.substr(0, max_tool_name_bytes + 1).find_first_of("<>\n");
    if (end == std::string_view::npos || rest[end] != '>') continue;
    const std::string_view next = trim(rest.substr(end + 1));
    if (next.starts_with("<parameter=") || next.starts_with(function_close)) return at;
  }
  return std::string_view::npos;
}

/// The tags of calls in a string. A closing tag counts only behind a parameter or a head.
struct Examples {
  explicit Examples(std::string_view text) {
    constexpr size_t none = std::string_view::npos;
    size_t open = find_head(text, 0);
    for (size_t at = 0; (at = text.find(function_close, at)) != none;) {
      const std::string_view before = trim(text.substr(0, at));
      const std::string_view tag = before.substr(std::min(before.rfind('<'), before.size()));
      const bool is_head = tag.starts_with(function_open) && tag.find('>') == tag.size() - 1;
      const bool is_exact = text.substr(0, at).ends_with(before_close);
      at += function_close.size();
      if (tag != "</parameter>" && !is_head) continue;
      if (open < at) {
        // After a stray close, the head may be a real call's, and this the end of its XML file.
        if (!has_two_calls && (is_exact || !closes_call)) last_end = at;
        open = find_head(text, at);
      } else {
        closes_call = true;
        bridges_calls |= text.find(function_open, at) != none;
        has_two_calls |= text.substr(at).starts_with(between_calls);
      }
    }
  }

  size_t last_end = 0;       ///< Of a whole example, before any text that is written as two calls.
  bool closes_call = false;  ///< One that it did not open.
  bool bridges_calls = false;  ///< And it later opens another,
  bool has_two_calls = false;  ///< just as the template writes two calls.
};

/// Of a closing tag in a string. A whole example of a call counts as a call's end does, so that the
/// string wins over a reading in which the example's tags are real.
Cost cost_of_example(const Reading& reading) {
  const std::string_view text = reading.text_after(reading.mark_count() - 1);
  return Examples(text).last_end == text.size() ? cost_of_call_end(reading) : Cost{};
}

/// Of a call's head in a string. If it looks like the next real call, that may stream.
Cost cost_of_head(const Reading& reading) {
  const Examples examples(reading.text_after(reading.mark_count() - 1));
  return cost(Tier::no_shield, examples.has_two_calls ? 1 : 0);
}

/// Of a call that text follows. If one of its strings or keys has closed a call, the real one more
/// likely ended there, and the text then quotes or drafts another, or mentions the closing tags.
Cost cost_of_text_after(const Reading& reading) {
  const size_t end = reading.text.rfind(function_close);
  const bool ends_exactly = reading.text.substr(0, end).ends_with(before_close);
  for (size_t i = reading.mark_count(); i-- > 0;) {
    const auto label = static_cast<Label>(reading.mark(i).label);
    if (label == Label::call) break;
    if (label != Label::string && label != Label::key) continue;
    const Examples examples(reading.text_after(i));
    if (ends_exactly ? examples.bridges_calls : examples.closes_call)
      return cost(Tier::call_end, more_than_any_ends);
  }
  return {};
}

Rule next_element(Grammar& g) {
  return g.sequence({g.repeat(g.bytes(byte_set(" \t\n")), {0, 32}), g.literal("<")});
}

/// Of an undeclared key that has just ended. One that goes on past a ">" to another line or to a
/// closing tag is more likely a key and its value without their line ends, so it loses to those.
/// One that has taken in a whole value loses to any other reading.
Cost cost_of_key(const Reading& reading) {
  const std::string_view key = reading.text_after(reading.mark_count() - 1);
  if (contains(key, ">\n") && contains(key, "\n</parameter"))
    return cost(Tier::call_end, more_than_any_ends);
  const std::string_view rest = key.substr(std::min(key.find('>'), key.size()));
  return cost(Tier::spelling, contains(rest, "\n") || contains(rest, "</parameter") ? 2 : 0);
}

/// A parameter's value where it is a string, null or a boolean.
class BareValues final : public Notation {
 public:
  explicit BareValues(ReplyBuilder& reply)
      : Notation(reply.grammar(), Coverage::complete),
        r_(reply),
        g_(reply.grammar()),
        raw_(g_),
        also_(r_.control_token_in_string()),
        close_(r_.mark(Label::syntax, "\"")),
        open_ended_close_(make_open_ended_close()),
        any_string_(g_.sequence({r_.mark(Label::string, "\""), Grammar::commit,
                                 raw_.contents({}, also_), open_ended_close_})),
        other_spelling_(g_.score(cost(Tier::arguments, cost_of_other_spelling))) {}

  Rule string(const StringSet& strings) override {
    if (strings.is_open_ended() && strings.length.min == 0) return any_string_;
    return g_.sequence({r_.mark(Label::string, "\""), raw_.contents(strings, also_),
                        strings.is_open_ended() ? open_ended_close_ : close_});
  }

  Rule keyword(const OrderedJson& value) override {
    Rule own = g_.literal(value.dump());
    Rule other = g_.literal(python_keyword(value));
    if (r_.style().conventions().writes_python_keywords) std::swap(own, other);
    return g_.sequence({r_.mark(Label::syntax, value.dump()),
                        g_.choice({own, g_.sequence({other, other_spelling_})})});
  }

 private:
  /// Once a string holds the start of an example of a call, the example's end looks like the end of
  /// the real call. So from there on, nothing that follows such an end cuts the string short.
  Rule make_open_ended_close() {
    const Rule rest = raw_.contents({}, also_);
    const Rule name =
        g_.repeat(g_.choice({g_.range(' ', '='), g_.range('?', '~')}), {1, max_tool_name_bytes});
    const Rule ends =
        g_.repeat(g_.sequence({g_.literal(function_close), g_.score(cost_of_example), rest}));
    const Rule no_parameters =
        g_.last_resort(g_.sequence({g_.literal("/function>"), g_.score(cost_of_example)}));
    const Rule head =
        g_.sequence({g_.literal(function_open), name, g_.literal(">"), next_element(g_),
                     g_.choice({g_.literal("parameter="), no_parameters}), g_.score(cost_of_head)});
    // So it is too after a closing tag, unless a call follows just as the template would write it.
    Rule deviation = Grammar::never;
    for (const char byte : between_calls | std::views::reverse) {
      const auto character = static_cast<char32_t>(byte);
      deviation = g_.choice({CharSet{{character, character}}.complement().encode(g_),
                             g_.sequence({g_.literal({&byte, 1}), deviation})});
    }
    const Rule stray_close = g_.last_resort(g_.sequence(
        {g_.literal("</parameter>"), next_element(g_), g_.literal("/function>"), deviation}));
    const Rule example =
        g_.sequence({g_.choice({head, stray_close}), g_.shielded(g_.sequence({rest, ends}))});
    return g_.sequence({g_.optional(example),
                        g_.choice({close_, r_.giving_up(g_.literal(function_close), rest)})});
  }

  ReplyBuilder& r_;
  Grammar& g_;
  StringRules raw_;
  Rule also_;
  Rule close_;
  Rule open_ended_close_;
  Rule any_string_;  ///< One rule, so that the readings inside any such string share a beam.
  Rule other_spelling_;
};

class XmlKeys final : public Notation {
 public:
  explicit XmlKeys(ReplyBuilder& reply)
      : Notation(reply.grammar()),
        r_(reply),
        g_(reply.grammar()),
        any_(g_),
        line_(g_, all_but(U"\n")) {
    // A line ends with a ">" only as a last resort, since such a key can take in a wrong value and
    // the rest of the call.
    const Rule line = g_.optional(g_.sequence({line_.contents({}), all_but(U">\n").encode(g_)}));
    last_resort_ = g_.last_resort(g_.score(cost(Tier::spelling, 2)));
    first_lines_ = g_.choice({g_.unusual(g_.repeat(g_.sequence({line, g_.literal("\n")}), {1})),
                              g_.sequence({last_resort_, any_.contents({}), g_.literal("\n")})});
    key_cost_ = g_.score(cost_of_key);
  }

  Rule string(const StringSet& strings) override {
    return g_.sequence({r_.mark(Label::key, "\""), name(strings), r_.mark(Label::syntax, "\": ")});
  }

 private:
  static CharSet all_but(std::u32string_view characters) {
    return CharSet::of(characters).complement();
  }

  Rule name(const StringSet& strings) {
    if (strings.kind == StringSet::Kind::one) return g_.literal(strings.text);
    const Rule one_line = line_.contents(strings);
    const bool takes_all = strings.is_open_ended() && strings.length.min == 0;
    if (!takes_all && strings.kind != StringSet::Kind::other)
      return g_.choice({one_line, g_.sequence({last_resort_, any_.contents(strings)})});
    // An undeclared key of several lines differs from a declared one in its last.
    std::vector<std::string> last_lines;
    for (const std::string& declared : strings.names) {
      if (contains(declared, "\n")) last_lines.push_back(declared.substr(declared.rfind('\n') + 1));
    }
    const Rule last = line_.contents({.kind = StringSet::Kind::other, .names = last_lines});
    return g_.sequence({g_.choice({one_line, g_.sequence({first_lines_, last})}), key_cost_});
  }

  ReplyBuilder& r_;
  Grammar& g_;
  StringRules any_;
  StringRules line_;
  Rule last_resort_;
  Rule first_lines_;
  Rule key_cost_;
};

/// The notations of what stands inside a <parameter>.
struct ParameterNotations {
  explicit ParameterNotations(ReplyBuilder& reply)
      : keys(reply),
        bare(reply),
        json(reply.grammar(), Coverage::complete, reply.control_token_in_string()) {
    const bool is_python = reply.style().conventions().writes_python_containers;
    if (is_python) python = make_python_notation(reply);
    spelling_cost = reply.grammar().score(
        [is_python](const Reading& reading) { return cost_of_spelling(reading, is_python); });
  }

  XmlKeys keys;
  BareValues bare;
  Notation json;
  std::unique_ptr<Notation> python;
  Rule spelling_cost;
};

/// A function's parameters. Each element begins after its "<", so that the call's head can end
/// there.
class Parameters final : public Notation {
 public:
  /// Models sometimes leave out the line ends around a value. A template never does, so the
  /// loose notation is used only where the exact one fails, or where an empty value shows that
  /// habit.
  Parameters(ReplyBuilder& reply, ParameterNotations& inside, bool is_loose)
      : Notation(reply.grammar(), is_loose ? Coverage::any_order : Coverage::complete),
        r_(reply),
        g_(reply.grammar()),
        inside_(inside),
        open_(g_.literal("parameter=")),
        after_key_(g_.sequence(
            {g_.choice({g_.literal(">\n"), is_loose ? g_.literal(">") : Grammar::never}),
             r_.counting_key()})),
        begin_(g_.sequence(
            {r_.mark(Label::syntax, "{"), g_.score(cost(Tier::spelling, is_loose ? 1 : 0))})),
        end_(g_.sequence(
            {r_.mark(Label::syntax, "}"), g_.literal("/function>"), g_.score(cost_of_call_end)})) {
    // Only a closing tag on a line of its own steers the model out of the value. One that is
    // indented, or follows text, is as likely to be part of an XML file that the model is writing.
    const Rule own_line = g_.sequence(
        {g_.literal("\n</parameter>"),
         g_.choice({g_.sequence({g_.literal("\n<"), g_.soft_cut()}), next_element(g_)})});
    const Rule short_close =
        g_.sequence({g_.literal("</parameter>"), g_.score(cost_of_short_close), next_element(g_)});
    close_ = g_.choice({own_line, is_loose ? short_close : Grammar::never});
  }

  Notation& keys() override { return inside_.keys; }
  Rule separator() override { return r_.mark(Label::syntax, ", "); }
  Rule object(Rule entries) override { return g_.sequence({begin_, entries, end_}); }

  Rule entry(Rule key, const ValueRules& value) override {
    constexpr Types containers = types::array | types::object;
    const Rule printed =
        g_.choice({value(types::integer | types::fraction | containers, inside_.json),
                   inside_.python ? value(containers, *inside_.python) : Grammar::never});
    const Rule any = g_.choice({value(types::null | types::boolean, inside_.bare),
                                g_.sequence({r_.mark(Label::json), printed, inside_.spelling_cost,
                                             r_.mark(Label::syntax)}),
                                value(types::string, inside_.bare)});
    return g_.sequence({open_, key, after_key_, any, close_});
  }

 private:
  ReplyBuilder& r_;
  Grammar& g_;
  ParameterNotations& inside_;
  Rule open_;
  Rule after_key_;
  Rule begin_;
  Rule end_;
  Rule close_;
};

Rule barred_function(ReplyBuilder& r, Rule after) {
  Grammar& g = r.grammar();
  return g.sequence({g.literal(function_open), r.barred_name(), g.literal(">"), r.any_text(),
                     g.literal(function_close), g.score(cost_of_call_end), after});
}

ReplyRules rules(ReplyBuilder& r) {
  Grammar& g = r.grammar();
  ParameterNotations inside(r);
  Parameters exact(r, inside, false);
  Parameters loose(r, inside, true);
  const std::vector<ReplyBuilder::Tool> tools = r.compile_tools({&exact, &loose});
  // A string may hold what looks like the end of its call, and the start of anything.
  std::vector<ReplyBuilder::Tool> persistent = tools;
  for (ReplyBuilder::Tool& tool : persistent) tool.call = g.persistent(tool.call);
  const Rule head = g.literal(function_open);
  // Models often drop the tags around a function.
  const Rule closing = g.optional(g.sequence({r.spaced(" "), r.marker(closer)}));
  const auto after_head = [&](const std::vector<ReplyBuilder::Tool>& any_of, Rule commit) {
    return g.sequence(
        {r.any_tool(any_of, g.sequence({g.literal(">"), next_element(g), commit})), closing});
  };
  const auto rest = [&](Rule commit) {
    const bool is_draft = commit == Grammar::nothing;
    return g.sequence({head, after_head(is_draft ? tools : persistent, commit)});
  };
  const Rule further = g.sequence({g.literal("<"), Grammar::cut, g.literal("function="),
                                   after_head(persistent, Grammar::nothing)});
  const Rule any_name = g.repeat(g.bytes(byte_set(tool_name_characters)), {1, max_tool_name_bytes});
  return with_tagged_calls(r, {.opener = r.marker(opener),
                               .signal_bytes = "<",
                               .signal_text = "function=",
                               .skips_space = true,
                               .rest = rest,
                               .rest_after_call = further,
                               .barred_rest = barred_function(r, closing),
                               .cost_of_text_after = g.score(cost_of_text_after),
                               .bare_head = g.sequence({head, any_name, g.literal(">")}),
                               .has_raw_strings = true,
                               .result_tag = "<tool_response>"});
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, "<tool_call><function=probe><parameter=key>");
}

}  // namespace

const CallSyntax& xml_syntax() {
  static const CallSyntax syntax{is_written_in, rules, {opener, closer}};
  return syntax;
}

}  // namespace tenon
