// Muse Glimmer. A reply is a list of messages, each with a header that names its recipient:
//
//    to=self<|message|>Reasoning<|eom|>
//   <|start|>assistant to=f<|message|><atem:function_calls><atem:invoke name="f">
//   <atem:parameter name="a">VALUE</atem:parameter></atem:invoke></atem:function_calls><|eot|>

#include "core/support/text.hpp"
#include "core/text/reply/tagged_parameters.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view start_tag = "<|start|>";
constexpr std::string_view message_tag = "<|message|>";
constexpr std::string_view end_tag = "<|eom|>";
constexpr const char* prefix = "atem:";

constexpr Rule never = Grammar::never;
constexpr Rule cut = Grammar::cut;

class Muse {
 public:
  explicit Muse(ReplyBuilder& reply)
      : r_(reply),
        g_(reply.grammar()),
        syntax_(r_.mark(Label::syntax)),
        opened_(r_.marker(message_tag)),
        next_header_(g_.sequence({syntax_, r_.marker(start_tag), g_.literal("assistant")})),
        message_(g_.declare()) {}

  /// With no constraint, a header may be anything, or missing.
  ReplyRules any_reply() {
    const Rule text = r_.message_body(Label::text, message_);
    const Rule reasoning = r_.message_body(Label::reasoning, message_);
    const Rule other = g_.sequence({r_.any_text(), opened_, cut, text});
    const Rule addressed = g_.sequence(
        {g_.literal(" to="),
         g_.choice({g_.sequence({g_.literal("self"), r_.mark(Label::reasoning_tag), opened_, cut,
                                 reasoning}),
                    g_.sequence({g_.repeat(g_.range('!', '~'), {1, 256}), opened_, cut, text})})});
    const Rule header = g_.choice({addressed, g_.sequence({opened_, cut, text})});
    const Rule started =
        g_.sequence({r_.marker(start_tag), cut,
                     g_.choice({g_.sequence({g_.literal("assistant"), header}), other})});
    g_.define(message_, g_.choice({g_.sequence({syntax_, g_.choice({started, header})}), text}));
    return {message_, reasoning, text};
  }

  ReplyRules constrained_reply() {
    const Rule next = g_.sequence({next_header_, message_});
    const Rule reasoning = r_.message_body(Label::reasoning, next);
    const Rule text = r_.message_body(Label::text, g_.choice({r_.end(), next}));
    const Rule call = any_call();
    const Rule more_calls = g_.repeat(g_.sequence({r_.marker(end_tag), next_header_, call}),
                                      {0, r_.options().is_single_call ? 0 : unbounded});
    const Rule excess = excess_call(
        r_, g_.sequence({r_.marker(end_tag), next_header_, g_.literal(" to=")}), opened_);
    const Rule to_self =
        g_.sequence({g_.literal(" to=self"), r_.mark(Label::reasoning_tag), opened_, reasoning});
    const Rule to_user = g_.sequence(
        {g_.optional(g_.literal(" to=user")), opened_, r_.is_free() ? text : r_.answer()});
    g_.define(
        message_,
        g_.sequence({syntax_,
                     g_.choice({r_.options().may_reason ? to_self : never, to_user,
                                g_.sequence({call, more_calls, g_.optional(excess), r_.end()})})}));
    const Rule closed = g_.sequence({syntax_, r_.marker(end_tag), next});
    return {message_, r_.options().may_reason ? reasoning : closed, r_.is_free() ? text : closed};
  }

 private:
  /// A block begins with its recipient's call, and may go on with others.
  Rule any_call() {
    const TaggedTools tagged = compile_invoked_tools(r_, prefix);
    const Rule block =
        g_.sequence({opened_, r_.gap(), g_.literal("<atem:function_calls>"), r_.gap()});
    std::vector<Rule> firsts;
    firsts.reserve(tagged.tools.size());
    for (const ReplyBuilder::Tool& tool : tagged.tools) {
      firsts.push_back(g_.sequence({g_.literal(tool.name), block, invocation(r_, {tool}, prefix)}));
    }
    const Rule further = g_.repeat(g_.sequence({r_.gap(), invocation(r_, tagged.tools, prefix)}),
                                   {0, r_.options().is_single_call ? 0 : unbounded});
    const Rule closing = g_.sequence({r_.gap(), g_.literal("</atem:function_calls>")});
    return g_.sequence({g_.literal(" to="), g_.choice(std::move(firsts)), further,
                        g_.choice({closing, excess_invocation(r_, prefix)})});
  }

  ReplyBuilder& r_;
  Grammar& g_;
  Rule syntax_;
  Rule opened_;
  Rule next_header_;
  Rule message_;  ///< From a header to the end of the reply.
};

ReplyRules rules(ReplyBuilder& reply) {
  return reply.is_constrained() ? Muse(reply).constrained_reply() : Muse(reply).any_reply();
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, "to=probe<|message|><atem:function_calls>");
}

}  // namespace

const CallSyntax& muse_syntax() {
  static const CallSyntax syntax{.is_written_in = is_written_in,
                                 .rules = rules,
                                 .markers = {start_tag, message_tag, end_tag},
                                 .handovers = {"<|eot|>"},
                                 .answer_header = " to=user<|message|>",
                                 .reasoning_header = " to=self<|message|>",
                                 .message_close = end_tag};
  return syntax;
}

}  // namespace tenon
