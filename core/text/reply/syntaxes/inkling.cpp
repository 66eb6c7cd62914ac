// Inkling. A reply is a list of messages, each with a tag for its kind of content:
//
//   <|message_model|><|content_thinking|>Reasoning<|end_message|>
//   <|message_model|>f<|content_invoke_tool_json|>{"name":"f","args":{"a":1}}<|end_message|>
//
// Some templates write the first message's opening tag, and others leave it to the model.

#include "core/support/text.hpp"
#include "core/text/reply/reply_builder.hpp"

namespace tenon {
namespace {

using namespace grammar;

constexpr std::string_view start_tag = "<|message_model|>";
constexpr std::string_view thinking_tag = "<|content_thinking|>";
constexpr std::string_view text_tag = "<|content_text|>";
constexpr std::string_view call_tag = "<|content_invoke_tool_json|>";
constexpr std::string_view end_tag = "<|end_message|>";

constexpr Rule never = Grammar::never;
constexpr Rule cut = Grammar::cut;

class Inkling {
 public:
  explicit Inkling(ReplyBuilder& reply)
      : r_(reply),
        g_(reply.grammar()),
        syntax_(r_.mark(Label::syntax)),
        started_(g_.sequence({syntax_, r_.marker(start_tag)})),
        thinking_(g_.sequence({r_.mark(Label::reasoning_tag), r_.marker(thinking_tag)})),
        message_(g_.declare()) {}

  /// With no constraint, either tag of a header may be missing.
  ReplyRules any_reply() {
    const Rule text = r_.message_body(Label::text, message_);
    const Rule reasoning = r_.message_body(Label::reasoning, message_);
    const Rule content = g_.choice({g_.sequence({thinking_, cut, reasoning}),
                                    g_.sequence({syntax_, r_.marker(text_tag), cut, text}), text});
    g_.define(message_, g_.choice({g_.sequence({started_, cut, content}), content}));
    return {message_, reasoning, text};
  }

  ReplyRules constrained_reply() {
    const Rule next = g_.sequence({started_, message_});
    const Rule after = r_.is_free() ? g_.choice({r_.end(), next}) : next;
    const Rule reasoning = r_.message_body(Label::reasoning, after);
    const Rule text = r_.message_body(Label::text, after);
    const Rule answer = r_.is_free() ? text : r_.answer(r_.marker(end_tag));
    const Rule calls =
        g_.sequence({r_.several(any_call(), g_.sequence({r_.marker(end_tag), started_})),
                     g_.optional(r_.marker(end_tag)), r_.end()});
    g_.define(message_,
              g_.choice({r_.options().may_reason ? g_.sequence({thinking_, reasoning}) : never,
                         g_.sequence({syntax_, r_.marker(text_tag), answer}),
                         g_.sequence({syntax_, calls})}));
    const Rule closed = g_.sequence({syntax_, r_.marker(end_tag), next});
    return {g_.choice({next, message_}), r_.options().may_reason ? reasoning : closed,
            r_.is_free() ? text : closed};
  }

 private:
  /// The header may name the tool too.
  Rule any_call() {
    const Rule name_key = g_.sequence({r_.marker(call_tag), r_.spaced(R"({ "name": ")")});
    const Rule arguments_key = r_.spaced(R"(", "args": )");
    std::vector<Rule> calls;
    for (const auto& [name, call] : r_.json_tools()) {
      const Rule named = g_.literal(name);
      calls.push_back(g_.sequence({g_.optional(named), name_key, named, arguments_key, call}));
    }
    return g_.sequence({g_.choice(std::move(calls)), r_.spaced(" }")});
  }

  ReplyBuilder& r_;
  Grammar& g_;
  Rule syntax_;
  Rule started_;
  Rule thinking_;
  Rule message_;  ///< From inside a header to the end of the reply.
};

ReplyRules rules(ReplyBuilder& reply) {
  return reply.is_constrained() ? Inkling(reply).constrained_reply() : Inkling(reply).any_reply();
}

bool is_written_in(std::string_view prompt) {
  return contains(prompt, R"(<|content_invoke_tool_json|>{"name":"probe","args":)");
}

}  // namespace

const CallSyntax& inkling_syntax() {
  static const CallSyntax syntax{.is_written_in = is_written_in,
                                 .rules = rules,
                                 .markers = {start_tag, thinking_tag, text_tag, call_tag, end_tag},
                                 .handovers = {"<|content_model_end_sampling|>"},
                                 .header_start = start_tag,
                                 .answer_header = text_tag,
                                 .reasoning_header = thinking_tag,
                                 .message_close = end_tag};
  return syntax;
}

}  // namespace tenon
