// The order of reasoning, text and calls in a reply, for the syntaxes that share it.
#pragma once

#include <functional>

#include "core/text/reply/reply_builder.hpp"

namespace tenon {

/// A call that begins with a tag, and may follow any text.
struct TaggedCall {
  grammar::Rule opener;

  /// Where the opener is not being talked about, what follows it shows whether a call is meant: one
  /// of these bytes, and then this text. From there on the model is steered to an offered tool.
  std::string_view signal_bytes;
  std::string_view signal_text;
  bool skips_space = false;  ///< Before the signal.

  /// All that follows the opener and its white space. It must place `commit` behind the name of the
  /// tool, at a character that no plain token has.
  std::function<grammar::Rule(grammar::Rule commit)> rest;

  /// With raw strings: `rest` for a call that follows another, with a cut at its start.
  grammar::Rule rest_after_call = grammar::Grammar::never;

  /// With raw strings: `rest` for a barred tool, with any arguments. It is only ever dropped.
  grammar::Rule barred_rest = grammar::Grammar::never;

  /// A score for a call that text follows or that reasoning drafts, from that call's marks.
  grammar::Rule cost_of_text_after = grammar::Grammar::nothing;

  /// If a call may lack its opener: how `rest` begins, up to a character that no plain token has.
  grammar::Rule bare_head = grammar::Grammar::never;

  bool has_raw_strings = false;  ///< A string may hold what looks like the end of its call.
  std::string_view result_tag;   ///< With this, a model goes on to invent its call's result.
  bool is_last = false;          ///< It lists all calls, and so nothing follows it.
};

ReplyRules with_tagged_calls(ReplyBuilder& reply, const TaggedCall& call);

/// One section of calls, each between tags of its own, which ends the reply.
struct CallSection {
  std::string_view opener;
  std::string_view call_open;
  std::string_view call_close;
  std::string_view closer;

  /// What stands between a call's tags. It places `commit` as TaggedCall::rest does.
  std::function<grammar::Rule(grammar::Rule commit)> call;
};

ReplyRules with_call_section(ReplyBuilder& reply, const CallSection& section);

/// Any reasoning, and then `body`.
ReplyRules with_reasoning(ReplyBuilder& reply, grammar::Rule body);

}  // namespace tenon
