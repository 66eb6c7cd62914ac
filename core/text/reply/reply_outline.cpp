#include "core/text/reply/reply_outline.hpp"

#include <ranges>
#include <utility>

#include "core/text/chat/generic_tools.hpp"
#include "core/text/reply/code_blocks.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr Rule never = Grammar::never;
constexpr Rule cut = Grammar::cut;

/// Between these, a tag is being talked about.
constexpr std::string_view before_mention = " `'\"(";
constexpr std::string_view after_mention = " `'\").,";
constexpr std::string_view quotes = "`'\"";

/// How much a model may write after a call before it is made to end, if it never learnt to.
constexpr uint32_t longest_afterthought = 16;

// A call inside reasoning loses to that reasoning, until the reply ends with the reasoning open.
constexpr int64_t cost_of_draft = 1 << 20;
constexpr int64_t cost_of_open_reasoning = 2 * cost_of_draft;

// So it is with a call in a block of code.
constexpr int64_t cost_of_example = 1 << 10;
constexpr int64_t cost_of_open_block = 2 * cost_of_example;

class Outline {
 public:
  /// With `keeps_text`, text may follow a call even where the call would end the reply.
  explicit Outline(ReplyBuilder& reply, bool keeps_text = false)
      : r_(reply),
        g_(reply.grammar()),
        conventions_(reply.style().conventions()),
        keeps_text_(keeps_text),
        can_reason_(!conventions_.reasoning_open.empty()),
        syntax_(r_.mark(Label::syntax)),
        open_(tag(conventions_.reasoning_open)),
        close_(tag(conventions_.reasoning_close)),
        thought_(g_.declare()) {}

  ReplyRules with_calls(const TaggedCall& call) {
    const bool has_tools = !r_.contents().tools.empty();
    const Rule space = call.skips_space ? g_.choice({r_.gap(), r_.spaced(" ")}) : Grammar::nothing;
    const Rule bare = call.bare_head != never ? Grammar::nothing : never;
    const Rule opener =
        g_.sequence({syntax_, g_.choice({g_.sequence({call.opener, space}), bare})});
    whole_head_ = g_.sequence({call.opener, space, call.bare_head});
    indented_ = g_.sequence({g_.literal("\n\n"), g_.repeat(g_.literal(" "), {4}),
                             bare == never ? call.opener : whole_head_});
    const Rule after_call = g_.declare();
    const Rule rest = has_tools ? g_.sequence({call.rest(cut), after_call}) : never;
    const Rule whole = g_.sequence({opener, rest});
    const Rule draft = has_tools ? g_.sequence({opener, call.rest(Grammar::nothing)}) : never;
    // A fence inside such a call closes nothing, unless a raw string could have taken in a real
    // one.
    const int64_t refund = call.has_raw_strings ? 0 : -cost_of_open_block;
    last_calls_ = g_.sequence(
        {g_.gate(audience::parser), g_.score(cost(Tier::thinking, cost_of_example)),
         r_.several(draft, r_.gap()), r_.gap(), r_.end(), g_.score(cost(Tier::thinking, refund))});
    // In the middle of a sentence only a whole call counts. A cut there would end a raw string
    // early.
    const Rule in_sentence = call.has_raw_strings ? whole : g_.sequence({draft, cut, after_call});

    const Rule more_text = g_.declare();
    Rule opened =
        r_.contents().barred_tools.empty() ? never : g_.sequence({call.opener, Grammar::ban});
    if (has_tools) {
      opened = g_.choice(
          {g_.sequence({r_.mark(Label::text), call.opener, cut, without_signal(call, more_text)}),
           g_.sequence({syntax_, call.opener, cut, space, rest}),
           g_.sequence({syntax_, bare, rest})});
    }
    const FreeText first = free_text(opened, in_sentence);
    g_.define(more_text, first.from_middle);
    const Rule text = first.from_start;
    // Once a further call has begun, it is part of a raw string of this one only as a last resort,
    // even if the model was going to name a tool that it does not have.
    const Rule further =
        has_tools ? g_.sequence({syntax_, call.opener, space, call.rest_after_call, after_call})
                  : never;
    const Rule barred =
        g_.sequence({g_.gate(audience::parser), syntax_, call.opener, space, call.barred_rest});
    const Rule next =
        g_.choice({whole, further,
                   barred == never ? never : g_.sequence({g_.persistent(barred), after_call})});
    const Rule text_after = call.has_raw_strings
                                ? after_raw_strings(call, next, free_text(next, whole).from_start)
                                : text;
    g_.define(after_call, follows_call(call, next, text_after, overrun(call, draft)));
    const Rule body = r_.is_free()
                          ? g_.choice({text, only_fenced(draft)})
                          : g_.choice({r_.answer(), g_.sequence({syntax_, r_.gap(), whole})});
    return around(body, has_tools
                            ? drafted(g_.sequence({draft, call.cost_of_text_after}), call.is_last)
                            : never);
  }

  ReplyRules around(Rule body, Rule drafted_call) {
    if (!can_reason_) return {body, never, body};
    if (!r_.options().may_reason) {
      const Rule barred =
          r_.is_free() ? g_.sequence({syntax_, r_.blank(), open_, Grammar::ban}) : never;
      return {g_.choice({body, barred, stray_close(body)}),
              g_.sequence({syntax_, r_.gap(), close_, body}), body};
    }
    const Rule opened = g_.sequence({syntax_, r_.blank(), open_});
    const Rule first = g_.sequence({opened, cut, g_.optional(label()), thought_});
    const Rule after = g_.declare();
    const Rule closed = g_.sequence({close_, Grammar::hard_cut, after});
    const Rule unclosed =
        g_.sequence({g_.score(cost(Tier::thinking, cost_of_open_reasoning)), r_.end()});
    g_.define(thought_,
              r_.text_until(Label::reasoning,
                            {closed, drafted_call,
                             r_.is_free() ? g_.choice({unclosed, mentioned_close()}) : never}));
    // An answer may begin by naming a tag that is only text. A second block has a line end, or
    // closes.
    const Rule second =
        has_own_tags()
            ? first
            : g_.sequence({opened, g_.choice({g_.sequence({g_.literal("\n"), cut, thought_}),
                                              r_.text_until(Label::reasoning, {closed})})});
    g_.define(after, g_.choice({body, r_.is_free() ? second : g_.unusual(second)}));
    return {g_.choice({body, first, stray_close(body)}), thought_, body};
  }

 private:
  Rule tag(const std::string& text) {
    return text.empty() ? never : g_.sequence({r_.mark(Label::reasoning_tag), r_.marker(text)});
  }

  Rule label() { return g_.literal(conventions_.reasoning_label); }

  Rule label_line() {
    return conventions_.reasoning_label.empty() ? Grammar::nothing
                                                : g_.literal(conventions_.reasoning_label + '\n');
  }

  /// Whether the tags of reasoning are more than words that an answer might use.
  bool has_own_tags() const {
    return !conventions_.reasoning_label.empty() ||
           r_.style().is_control_tag(conventions_.reasoning_open);
  }

  /// Reasoning may name its own closing tag. Both readings pass a cut there, and this one wins if
  /// the reasoning is closed again.
  Rule mentioned_close() {
    return g_.sequence({g_.bytes(byte_set(before_mention)), r_.marker(conventions_.reasoning_close),
                        cut, g_.bytes(byte_set(after_mention)), thought_});
  }

  /// Some models close reasoning that nothing has opened.
  Rule stray_close(Rule body) {
    if (!r_.is_free() || !has_own_tags()) return never;
    return g_.sequence({syntax_, r_.blank(), close_, cut, body});
  }

  /// What follows an opener that is only text.
  Rule without_signal(const TaggedCall& call, Rule text) {
    const auto other_than = [&](std::string_view bytes) {
      const Rule other = g_.bytes(~byte_set(std::string(bytes) + ChatStyle::end_byte));
      return g_.choice({r_.end(), g_.sequence({other, text})});
    };
    Rule deviation = never;
    for (const char byte : call.signal_text | std::views::reverse) {
      deviation =
          g_.choice({other_than({&byte, 1}), g_.sequence({g_.literal({&byte, 1}), deviation})});
    }
    const std::string spaces = call.skips_space ? " \n" : "";
    return g_.sequence(
        {g_.repeat(g_.bytes(byte_set(spaces))),
         g_.choice({other_than(spaces + std::string(call.signal_bytes)),
                    g_.sequence({g_.bytes(byte_set(call.signal_bytes)), deviation})})});
  }

  /// Text that `after_space` can end behind a space, and `unquoted` wherever it is no mention.
  FreeText free_text(Rule unquoted, Rule after_space) {
    Rule labelled = never;
    if (can_reason_ && has_own_tags()) {
      const bool may_reason = r_.options().may_reason;
      const Rule again = g_.sequence(
          {open_, may_reason ? g_.sequence({label_line(), cut, thought_}) : Grammar::ban});
      if (may_reason && !conventions_.reasoning_label.empty()) {
        labelled = again;
      } else {
        unquoted = g_.choice({unquoted, again});
      }
    }
    const Rule other_byte = g_.bytes(~byte_set(std::string(before_mention) + ChatStyle::end_byte));
    const Rule middle = g_.declare();
    // What follows a quoted opener is no call that lacks its opener.
    const Rule quoted = g_.sequence({opening_quotes(), whole_head_, cut, middle});
    const Rule in_prose = g_.choice(
        {r_.end(), labelled, echo_of_sketch(), g_.sequence({indented_, cut, middle}),
         g_.sequence({other_byte, unquoted}), g_.sequence({closing_quotes(), after_space}),
         g_.sequence({g_.literal(" "), after_space}),
         g_.sequence({g_.bytes(byte_set(" \t\n(")), quoted}),
         g_.sequence({g_.range('!', '~'), g_.literal(" ``"), quoted})});
    const Rule left_open =
        g_.sequence({r_.end(), g_.score(cost(Tier::thinking, cost_of_open_block))});
    const Rule in_block = g_.choice({left_open, labelled, last_calls_});
    const FreeText lines = text_with_code_blocks(g_, {in_prose, after_space, in_block});
    const Rule text = r_.mark(Label::text);
    g_.define(middle, g_.sequence({text, lines.from_middle}));
    return {
        g_.choice({g_.sequence({text, lines.from_start}), unquoted, g_.sequence({text, quoted})}),
        middle};
  }

  /// A model that knows no tools may put its calls in a block of code, and say nothing else.
  Rule only_fenced(Rule call) {
    if (conventions_.knows_tools) return never;
    const Rule fence = g_.sequence({r_.gap(), g_.literal("```")});
    return g_.sequence({g_.gate(audience::parser), syntax_, fence, g_.repeat(g_.range('a', 'z')),
                        g_.literal("\n"), r_.several(call, r_.gap()), fence, r_.gap(), r_.end(),
                        g_.score(cost(Tier::thinking, -1))});
  }

  /// A small model may go on with the sketch in the generic tool prompt, and invent the user's next
  /// turn and a call for it. The reply ends there. Nor can it end on the sketch's blank answer.
  Rule echo_of_sketch() {
    if (conventions_.knows_tools ||
        (r_.contents().tools.empty() && r_.contents().barred_tools.empty()))
      return never;
    // A mask lets any plain token into free text, so the cut and the ban come after other bytes.
    const Rule line = g_.repeat(g_.choice({g_.range('a', 'z'), g_.literal(" ")}), {1, 64});
    const Rule next_turn = g_.sequence({syntax_, g_.repeat(g_.literal("\n"), {1, 2}),
                                        g_.literal(chat::sketched_turn), line, g_.literal(")\n")});
    return g_.choice({g_.sequence({next_turn, cut, r_.end()}),
                      g_.sequence({g_.literal(chat::sketched_answer), r_.end(), Grammar::ban})});
  }

  Rule opening_quotes() {
    return g_.choice({g_.bytes(byte_set(std::string(quotes) + '(')), g_.literal("``")});
  }

  /// Quotes straight after a word, an empty quotation, and three quotes that begin a later line.
  /// They close a quotation, and so open no mention.
  Rule closing_quotes() {
    const Rule quote = g_.bytes(byte_set(quotes));
    const Rule word_end =
        g_.bytes(~byte_set(std::string(before_mention) + "\n\t" + ChatStyle::end_byte));
    const Rule line_start = g_.sequence({g_.literal("\n"), g_.repeat(g_.bytes(byte_set(" \t")))});
    return g_.choice(
        {g_.sequence({word_end, g_.repeat(quote, {1})}),
         g_.sequence({g_.literal(" "), g_.choice({g_.literal("\"\""), g_.literal("''")})}),
         g_.sequence({line_start, g_.repeat(g_.bytes(byte_set("'\"")), {3})})});
  }

  /// `text`, at the syntax's cost unless it is only white space before the `next` call or the end.
  Rule after_raw_strings(const TaggedCall& call, Rule next, Rule text) {
    if (call.cost_of_text_after == Grammar::nothing) return text;
    return g_.choice({g_.sequence({call.cost_of_text_after, text}),
                      g_.sequence({r_.mark(Label::text), r_.gap(), g_.choice({next, r_.end()})})});
  }

  /// What a raw string has let through after the reply should have ended, up to the end token.
  /// Calls in it are read, so that they stay out of that string.
  Rule overrun(const TaggedCall& call, Rule draft) {
    const Rule calls = g_.sequence({g_.choice({draft, call.barred_rest}), r_.any_text()});
    // It must outlast the same cuts as the string that it competes with.
    const Rule text = call.has_raw_strings
                          ? g_.persistent(g_.sequence({r_.any_text(), g_.repeat(calls)}))
                          : r_.any_text();
    return g_.sequence({g_.gate(audience::parser), text, r_.end()});
  }

  Rule follows_call(const TaggedCall& call, Rule whole, Rule text, Rule too_late) {
    if (keeps_text_ && (r_.options().is_single_call || call.is_last))
      return free_text(g_.sequence({call.opener, Grammar::ban}), never).from_start;
    const Rule ends_here = r_.mark(Label::overrun);
    const Rule ending = g_.sequence({r_.gap(), r_.end()});
    if (r_.options().is_single_call || call.is_last) {
      // After an opener a model is as good as certain of the rest of a call's head, which a raw
      // string would then take in. So it is held back at the opener itself.
      const Rule opened = call.has_raw_strings
                              ? g_.unusual(g_.sequence({call.opener, Grammar::ban}))
                              : g_.sequence({call.opener, cut, r_.end()});
      const Rule second = g_.choice({opened, g_.sequence({call.bare_head, cut, r_.end()})});
      const Rule later =
          g_.unusual(g_.sequence({r_.any_text(), g_.literal("\n"), whole_head_, cut, r_.end()}));
      return g_.sequence(
          {ends_here, g_.choice({ending, g_.sequence({r_.gap(), second}), later, too_late})});
    }
    if (r_.contents().answer != nullptr) {
      const Rule dropped = g_.sequence({g_.gate(audience::parser), r_.any_text(), r_.end()});
      return g_.sequence(
          {syntax_, g_.choice({g_.sequence({r_.gap(), g_.choice({whole, r_.end()})}), dropped})});
    }
    if (conventions_.knows_tools || keeps_text_) {
      const Rule result_tag = call.result_tag.empty() ? never : g_.literal(call.result_tag);
      const Rule invented_result = g_.sequence({result_tag, cut, g_.choice({ending, too_late})});
      return g_.choice({text, g_.sequence({ends_here, r_.gap(), invented_result})});
    }
    // Such a model goes on to invent the result. Banning that would push it into another call, so
    // it is dropped instead.
    const Rule afterthought =
        g_.repeat(g_.bytes(~byte_set({&ChatStyle::end_byte, 1})), {0, longest_afterthought});
    return g_.sequence(
        {syntax_, r_.gap(), g_.choice({whole, g_.sequence({afterthought, r_.end()})})});
  }

  /// Calls inside reasoning that never closes, since models forget to close it. They force nothing.
  Rule drafted(Rule call, bool is_last) {
    const Rule calls = g_.declare();
    const bool takes_more = !is_last && !r_.options().is_single_call;
    g_.define(
        calls,
        g_.sequence({call, g_.score(cost(Tier::thinking, -1)),
                     r_.text_until(Label::reasoning, {r_.end(), takes_more ? calls : never})}));
    const Audience open_to =
        r_.is_free() ? audience::parser : audience::parser | audience::accepting;
    return g_.sequence({g_.gate(open_to), g_.score(cost(Tier::thinking, cost_of_draft)), calls});
  }

  ReplyBuilder& r_;
  Grammar& g_;
  const Conventions& conventions_;
  bool keeps_text_;
  bool can_reason_;
  Rule syntax_;
  Rule open_;
  Rule close_;
  Rule indented_ = never;    ///< The start of a call in an indented block of code.
  Rule last_calls_ = never;  ///< They end a reply inside a block of code, and force nothing.
  Rule whole_head_ =
      never;      ///< A call's opener and head, in a syntax where the opener is optional.
  Rule thought_;  ///< From inside the reasoning to the end of the reply.
};

}  // namespace

ReplyRules with_tagged_calls(ReplyBuilder& reply, const TaggedCall& call) {
  ReplyRules rules = Outline(reply).with_calls(call);
  const bool ends_with_calls =
      reply.options().is_single_call || call.is_last || !reply.style().conventions().knows_tools;
  if (reply.options().continues && ends_with_calls)
    rules.with_text_after_calls = Outline(reply, true).with_calls(call).from_start;
  return rules;
}

ReplyRules with_call_section(ReplyBuilder& reply, const CallSection& section) {
  Grammar& g = reply.grammar();
  const std::string head = reply.style().marker(section.call_open);
  const auto rest = [&](Rule commit) {
    const Rule call = g.sequence(
        {g.literal(head), section.call(commit), reply.gap(), reply.marker(section.call_close)});
    return g.sequence(
        {reply.several(call, reply.gap()), reply.gap(), reply.marker(section.closer)});
  };
  return with_tagged_calls(reply, {.opener = reply.marker(section.opener),
                                   .signal_bytes = std::string_view(head).substr(0, 1),
                                   .signal_text = std::string_view(head).substr(1),
                                   .skips_space = true,
                                   .rest = rest,
                                   .is_last = true});
}

ReplyRules with_reasoning(ReplyBuilder& reply, Rule body) {
  return Outline(reply).around(body, never);
}

}  // namespace tenon
