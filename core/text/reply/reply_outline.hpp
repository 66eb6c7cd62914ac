// The order of reasoning, text and calls in a reply, for the syntaxes that share it.
#pragma once

#include <functional>

#include "core/text/reply/reply_builder.hpp"

namespace tenon {

/// A call that begins with a tag, and may follow any text.
struct TaggedCall {
  grammar::Rule opener;

  /// All that follows the opener. It must place `commit` where the text can only be a call: behind
  /// the name of an offered tool, and at a character that no plain token has. Up to there the text
  /// only mentions a tag, and nothing is forced.
  std::function<grammar::Rule(grammar::Rule commit)> rest;

  /// If a call may lack its opener: how `rest` begins, up to a character that no plain token has.
  grammar::Rule bare_head = grammar::Grammar::never;
  grammar::Rule after_opener = grammar::Grammar::nothing;  ///< What such a call lacks too.

  std::string_view result_tag;  ///< With this, a model goes on to invent its call's result.
  bool is_last = false;         ///< It lists all calls, and so nothing follows it.
};

ReplyRules with_tagged_calls(ReplyBuilder& reply, const TaggedCall& call);

/// Any reasoning, and then `body`.
ReplyRules with_reasoning(ReplyBuilder& reply, grammar::Rule body);

}  // namespace tenon
