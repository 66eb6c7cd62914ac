// Arguments whose keys and values stand between tags, with no quotes, escapes or line ends.
// docs/tools.md states which reading of such a call wins.
#pragma once

#include <string>
#include <vector>

#include "core/text/reply/reply_builder.hpp"

namespace tenon {

/// Each is in the bytes of a reply, so a tag may be a control token.
struct ParameterTags {
  std::string key_open;
  grammar::Rule key_to_value;
  std::string value_close;
  std::string call_close;
  grammar::Rule key_to_string = grammar::Grammar::never;  ///< Where strings have another.
};

struct TaggedTools {
  std::vector<ReplyBuilder::Tool>
      drafts;  ///< Each call runs from behind its head through its close.
  std::vector<ReplyBuilder::Tool>
      tools;                         ///< The same, and a string may hold the start of anything.
  grammar::Rule cost_of_text_after;  ///< For TaggedCall.

  /// Those for a TaggedCall's `rest`, by its argument.
  const std::vector<ReplyBuilder::Tool>& with(grammar::Rule commit) const {
    return commit == grammar::Grammar::nothing ? drafts : tools;
  }
};

TaggedTools compile_tagged_tools(ReplyBuilder& reply, const ParameterTags& tags);

/// The same for `<PREFIXparameter name="a">1</PREFIXparameter>`, up to `</PREFIXinvoke>`.
TaggedTools compile_invoked_tools(ReplyBuilder& reply, const std::string& prefix,
                                  bool states_types = false);

/// A block of any number of invocations, which may follow any text.
struct InvocationBlock {
  std::string opener;
  std::string closer;
  std::string prefix;
  bool states_types = false;  ///< Each parameter has `string="true"` or `string="false"`.
};

ReplyRules with_invocation_blocks(ReplyBuilder& reply, const InvocationBlock& block);

/// `<PREFIXinvoke name="f">` with `commit` behind it, and that tool's call.
grammar::Rule invocation(ReplyBuilder& reply, const std::vector<ReplyBuilder::Tool>& tools,
                         const std::string& prefix,
                         grammar::Rule commit = grammar::Grammar::nothing);

/// Follows a call: `head` begins another, and then come its name and `behind_name`.
/// If the request does not allow that one, the reply is over, so that no string takes it in.
/// Then only the end token can follow this rule.
grammar::Rule excess_call(ReplyBuilder& reply, grammar::Rule head, grammar::Rule behind_name);

/// The same for `<PREFIXinvoke name="f">`.
grammar::Rule excess_invocation(ReplyBuilder& reply, const std::string& prefix);

}  // namespace tenon
