#include "core/text/reply/tagged_parameters.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/text/reply/raw_arguments.hpp"
#include "core/text/reply/reply_outline.hpp"

namespace tenon {
namespace {

using namespace grammar;

/// How many more parameters a text opens than it closes.
int64_t open_parameters(std::string_view text, const ParameterTags& tags) {
  const auto count = [&](std::string_view tag) {
    int64_t found = 0;
    for (size_t at = 0; (at = text.find(tag, at)) != std::string_view::npos; at += tag.size())
      ++found;
    return found;
  };
  return count(tags.key_open) - count(tags.value_close);
}

/// A string should not end inside an example of a call, and still less should a key.
Cost cost_of_open_examples(std::string_view text, const ParameterTags& tags, int64_t weight = 1) {
  constexpr int64_t most = 1024;
  const int64_t open = std::clamp<int64_t>(open_parameters(text, tags), 0, most);
  return cost(Tier::call_end, open * weight * more_than_any_ends);
}

Cost cost_of_open_key(const Reading& reading, const ParameterTags& tags) {
  size_t key = reading.mark_count() - 1;
  while (static_cast<Label>(reading.mark(key).label) != Label::key) --key;
  return cost_of_open_examples(reading.text_after(key), tags, 2);
}

/// Of a call that text follows. If one of its strings has closed a parameter, the real call more
/// likely ended there, and the text only mentions the closing tags.
Cost cost_of_stray_close(const Reading& reading, const ParameterTags& tags) {
  for (size_t i = reading.mark_count(); i-- > 0;) {
    const auto label = static_cast<Label>(reading.mark(i).label);
    if (label == Label::call) break;
    if (label == Label::string && open_parameters(reading.text_after(i), tags) < 0)
      return cost(Tier::call_end, more_than_any_ends);
  }
  return {};
}

/// A tag that can follow a value. Once it has begun, the model is steered out of a string. The
/// value's own closing tag is not enough for that, since the text may only mention it.
Rule next_tag(ReplyBuilder& reply, std::string_view tag) {
  Grammar& g = reply.grammar();
  return g.sequence(
      {reply.gap(), g.literal(tag.substr(0, 1)), g.soft_cut(), g.literal(tag.substr(1))});
}

/// A value that is a string, null or a boolean.
class UnquotedValues final : public Notation {
 public:
  UnquotedValues(ReplyBuilder& reply, const ParameterTags& tags)
      : Notation(reply.grammar(), Coverage::complete),
        r_(reply),
        g_(reply.grammar()),
        raw_(g_),
        also_(r_.control_token_in_string()),
        open_(r_.mark(Label::string, "\"")),
        close_(g_.sequence({g_.score([tags](const Reading& reading) {
                              const size_t string = reading.mark_count() - 1;
                              return cost_of_open_examples(reading.text_after(string), tags);
                            }),
                            r_.mark(Label::syntax, "\"")})),
        open_ended_close_(make_open_ended_close(tags)),
        any_string_(
            g_.sequence({open_, Grammar::commit, raw_.contents({}, also_), open_ended_close_})) {}

  Rule string(const StringSet& strings) override {
    if (strings.is_open_ended() && strings.length.min == 0) return any_string_;
    return g_.sequence({open_, raw_.contents(strings, also_),
                        strings.is_open_ended() ? open_ended_close_ : close_});
  }

  Rule keyword(const OrderedJson& value) override {
    return g_.sequence({r_.mark(Label::syntax, value.dump()), g_.literal(value.dump())});
  }

 private:
  /// Once a string has opened an element with the name of the value's own, as an XML file may,
  /// no closing tag steers the model out of it.
  Rule make_open_ended_close(const ParameterTags& tags) {
    const Rule rest = raw_.contents({}, also_);
    Rule element = Grammar::never;
    if (const std::string& close = tags.value_close; close.starts_with("</")) {
      element =
          g_.sequence({g_.gate(audience::steering | audience::accepting),
                       g_.literal('<' + close.substr(2, close.size() - 3)), g_.shielded(rest)});
    }
    return g_.sequence({g_.optional(element),
                        g_.choice({close_, r_.giving_up(g_.literal(tags.call_close), rest)})});
  }

  ReplyBuilder& r_;
  Grammar& g_;
  StringRules raw_;
  Rule also_;
  Rule open_;
  Rule close_;
  Rule open_ended_close_;
  Rule any_string_;  ///< One rule, so that the readings inside any such string share a beam.
};

class TaggedParameters final : public Notation {
 public:
  TaggedParameters(ReplyBuilder& reply, const ParameterTags& tags)
      : Notation(reply.grammar(), Coverage::complete),
        r_(reply),
        g_(reply.grammar()),
        keys_(reply, U"<>\"\n"),
        unquoted_(reply, tags),
        json_(g_, Coverage::complete, r_.control_token_in_string()),
        open_(next_tag(reply, tags.key_open)),
        key_cost_(g_.sequence({r_.counting_key(), g_.score([tags](const Reading& reading) {
                                 return cost_of_open_key(reading, tags);
                               })})),
        key_to_value_(tags.key_to_value),
        key_to_string_(tags.key_to_string),
        close_(g_.literal(tags.value_close)),
        spelling_cost_(
            g_.score([](const Reading& reading) { return cost_of_spelling(reading, false); })),
        end_(g_.sequence({r_.mark(Label::syntax, "}"), next_tag(reply, tags.call_close),
                          g_.score(cost_of_call_end)})) {}

  Notation& keys() override { return keys_; }
  Rule separator() override { return r_.mark(Label::syntax, ", "); }
  Rule object(Rule entries) override {
    return g_.sequence({r_.mark(Label::syntax, "{"), entries, end_});
  }

  Rule entry(Rule key, const ValueRules& value) override {
    const Rule printed =
        value(types::integer | types::fraction | types::array | types::object, json_);
    const Rule other = g_.choice(
        {value(types::null | types::boolean, unquoted_),
         g_.sequence({r_.mark(Label::json), printed, spelling_cost_, r_.mark(Label::syntax)})});
    const Rule string = value(types::string, unquoted_);
    const Rule any = key_to_string_ == Grammar::never
                         ? g_.sequence({key_to_value_, key_cost_, g_.choice({other, string})})
                         : g_.choice({g_.sequence({key_to_value_, key_cost_, other}),
                                      g_.sequence({key_to_string_, key_cost_, string})});
    return g_.sequence({open_, key, any, close_});
  }

 private:
  ReplyBuilder& r_;
  Grammar& g_;
  RawKeys keys_;
  UnquotedValues unquoted_;
  Notation json_;
  Rule open_;
  Rule key_cost_;
  Rule key_to_value_;
  Rule key_to_string_;
  Rule close_;
  Rule spelling_cost_;
  Rule end_;
};

}  // namespace

TaggedTools compile_tagged_tools(ReplyBuilder& reply, const ParameterTags& tags) {
  Grammar& g = reply.grammar();
  TaggedParameters parameters(reply, tags);
  TaggedTools made{.drafts = reply.compile_tools({&parameters}),
                   .cost_of_text_after = g.score([tags](const Reading& reading) {
                     return cost_of_stray_close(reading, tags);
                   })};
  for (const auto& [name, call] : made.drafts) made.tools.push_back({name, g.persistent(call)});
  return made;
}

TaggedTools compile_invoked_tools(ReplyBuilder& reply, const std::string& prefix,
                                  bool states_types) {
  Grammar& g = reply.grammar();
  return compile_tagged_tools(
      reply, {.key_open = "<" + prefix + "parameter name=\"",
              .key_to_value = g.literal(states_types ? R"(" string="false">)" : "\">"),
              .value_close = "</" + prefix + "parameter>",
              .call_close = "</" + prefix + "invoke>",
              .key_to_string = states_types ? g.literal(R"(" string="true">)") : Grammar::never});
}

ReplyRules with_invocation_blocks(ReplyBuilder& reply, const InvocationBlock& block) {
  Grammar& g = reply.grammar();
  const TaggedTools tagged = compile_invoked_tools(reply, block.prefix, block.states_types);
  const Rule closed = g.sequence({reply.gap(), g.literal(block.closer)});
  const Rule closing = g.choice({closed, excess_invocation(reply, block.prefix)});
  const auto rest = [&](Rule commit) {
    const Rule further =
        g.sequence({reply.gap(), invocation(reply, tagged.with(commit), block.prefix)});
    return g.sequence({invocation(reply, tagged.with(commit), block.prefix, commit),
                       g.repeat(further, {0, reply.options().is_single_call ? 0 : unbounded}),
                       commit == Grammar::nothing ? closed : closing});
  };
  const std::string head = block.prefix + "invoke";
  return with_tagged_calls(reply, {.opener = g.literal(block.opener),
                                   .signal_bytes = "<",
                                   .signal_text = head,
                                   .skips_space = true,
                                   .rest = rest,
                                   .cost_of_text_after = tagged.cost_of_text_after,
                                   .has_raw_strings = true});
}

Rule invocation(ReplyBuilder& reply, const std::vector<ReplyBuilder::Tool>& tools,
                const std::string& prefix, Rule commit) {
  Grammar& g = reply.grammar();
  return g.sequence({g.literal("<" + prefix + "invoke name=\""),
                     reply.any_tool(tools, g.sequence({g.literal("\">"), commit}))});
}

Rule excess_call(ReplyBuilder& reply, Rule head, Rule behind_name) {
  Grammar& g = reply.grammar();
  const Rule begun = g.sequence({reply.mark(Label::overrun), reply.gap(), head});
  const Rule favoured = g.score(cost(Tier::call_end, -more_than_any_ends / 2));
  // A model that is certain goes on inside the string, whatever the grammar steers it to.
  const Rule dropped = g.sequence({g.gate(audience::parser), g.persistent(reply.any_text())});
  if (reply.options().is_single_call)
    return g.sequence({begun, favoured, Grammar::cut, g.optional(dropped)});
  return g.sequence({begun, reply.barred_name(), behind_name, favoured, dropped});
}

Rule excess_invocation(ReplyBuilder& reply, const std::string& prefix) {
  Grammar& g = reply.grammar();
  return excess_call(reply, g.literal("<" + prefix + "invoke name=\""), g.literal("\">"));
}

}  // namespace tenon
