// gpt-oss. A reply is a list of messages, each with a header that names its channel:
//
//   <|channel|>analysis<|message|>Reasoning<|end|>
//   <|start|>assistant<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"a":
//   1}<|call|>

#include "core/support/text.hpp"
#include "core/text/reply/reply_builder.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view start_tag = "<|start|>";
constexpr std::string_view channel_tag = "<|channel|>";
constexpr std::string_view constrain_tag = "<|constrain|>";
constexpr std::string_view message_tag = "<|message|>";
constexpr std::string_view end_tag = "<|end|>";

constexpr Rule never = Grammar::never;
constexpr Rule cut = Grammar::cut;

class Harmony {
 public:
  explicit Harmony(ReplyBuilder& reply)
      : r_(reply), g_(reply.grammar()), syntax_(r_.mark(Label::syntax)), message_(g_.declare()) {}

  /// With no constraint, a header may be anything, or missing.
  ReplyRules any_reply() {
    const Rule text = r_.message_body(Label::text, message_);
    const Rule opened = g_.sequence({r_.any_text(), r_.marker(message_tag), cut});
    const Rule analysis =
        g_.sequence({g_.literal("analysis"), cut, r_.any_text(), r_.mark(Label::reasoning_tag),
                     r_.marker(message_tag), cut, r_.message_body(Label::reasoning, message_)});
    const Rule channel = g_.sequence(
        {r_.marker(channel_tag), cut, g_.choice({analysis, g_.sequence({opened, text})})});
    const Rule started =
        g_.sequence({r_.marker(start_tag), cut, r_.any_text(),
                     g_.choice({channel, g_.sequence({r_.marker(message_tag), cut, text})})});
    const Rule addressed = g_.sequence({g_.literal(" to="), r_.any_text(), channel});
    g_.define(message_,
              g_.choice({text, g_.sequence({syntax_, g_.choice({started, channel, addressed})})}));
    return {message_, r_.message_body(Label::reasoning, message_), text};
  }

  ReplyRules constrained_reply() {
    const Rule next_header = g_.sequence({syntax_, r_.marker(start_tag), g_.literal("assistant")});
    const Rule next = g_.sequence({next_header, message_});
    const Rule opened = r_.marker(message_tag);
    const Rule last = r_.is_free() ? r_.message_body(Label::text, r_.end()) : r_.answer();
    const Rule call = any_call();
    const Rule more_calls = g_.repeat(g_.sequence({r_.marker(end_tag), next_header, call}),
                                      {0, r_.options().is_single_call ? 0 : unbounded});
    const Rule analysis = g_.sequence({channel("analysis"), r_.mark(Label::reasoning_tag), opened,
                                       r_.message_body(Label::reasoning, next)});
    const Rule commentary =
        g_.sequence({channel("commentary"), opened, r_.message_body(Label::text, next)});
    g_.define(message_,
              g_.sequence({syntax_,
                           g_.choice({r_.options().may_reason ? analysis : never,
                                      r_.is_free() ? commentary : never,
                                      g_.sequence({channel("final"), content_type(), opened, last}),
                                      g_.sequence({call, more_calls, r_.end()})})}));
    const Rule closed = g_.sequence({syntax_, r_.marker(end_tag), next});
    return {message_, r_.options().may_reason ? r_.message_body(Label::reasoning, next) : closed,
            r_.is_free() ? r_.message_body(Label::text, g_.choice({r_.end(), next})) : closed};
  }

 private:
  Rule channel(const char* name) { return g_.sequence({r_.marker(channel_tag), g_.literal(name)}); }

  Rule content_type() {
    const Rule constrained = g_.sequence({g_.optional(g_.literal(" ")), r_.marker(constrain_tag)});
    return g_.optional(
        g_.sequence({g_.choice({g_.literal(" "), constrained}), g_.literal("json")}));
  }

  Rule any_call() {
    const std::vector<ReplyBuilder::Tool> tools = r_.json_tools();
    const Rule on_channel = g_.choice({channel("commentary"), channel("analysis")});
    const Rule recipient = g_.literal(" to=functions.");
    const Rule opened = g_.sequence({content_type(), r_.marker(message_tag), r_.gap()});
    return g_.choice(
        {g_.sequence({on_channel, recipient, r_.any_tool(tools, opened)}),
         g_.sequence({recipient, r_.any_tool(tools, g_.sequence({on_channel, opened}))})});
  }

  ReplyBuilder& r_;
  Grammar& g_;
  Rule syntax_;
  Rule message_;  ///< From a header to the end of the reply.
};

ReplyRules rules(ReplyBuilder& reply) {
  return reply.is_constrained() ? Harmony(reply).constrained_reply() : Harmony(reply).any_reply();
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, "to=functions.probe") && contains(prompt, "<|call|>");
}

}  // namespace

const CallSyntax& harmony_syntax() {
  static const CallSyntax syntax{
      .is_written_in = is_written_in,
      .rules = rules,
      .markers = {start_tag, channel_tag, constrain_tag, message_tag, end_tag},
      .handovers = {"<|call|>", "<|return|>"},
      .answer_header = "<|channel|>final<|message|>",
      .reasoning_header = "<|channel|>analysis<|message|>",
      .message_close = end_tag};
  return syntax;
}

}  // namespace tenon
