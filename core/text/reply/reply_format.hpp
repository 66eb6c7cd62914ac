#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/sampling/constraint.hpp"
#include "core/text/reply/reply_builder.hpp"

namespace tenon {

/// Where in its grammar a reply begins.
struct ReplyStart {
  grammar::Rule rule;
  std::vector<TokenId> prefill;    ///< The part of the rule that the prompt already holds.
  bool has_empty_prefill = false;  ///< It continues a message that has nothing in it.
};

/// What replies may hold, compiled for one model. Any number of them may share it.
class ReplyFormat {
 public:
  /// Fails as invalid_argument, naming the cause. The style must outlive it.
  ReplyFormat(const ChatStyle& style, ReplyOptions options, Reservation memory = {});

  /// Null if a reply may say anything. The format must outlive it.
  std::unique_ptr<Constraint> constraint(std::span<const TokenId> prompt) const;

  /// The keywords of schemas that are not strict, which a reply may break.
  const std::set<std::string>& unenforced() const { return unenforced_; }

  const ChatStyle& style() const { return style_; }
  const ReplyOptions& options() const { return options_; }
  bool may_call() const { return may_call_; }

  const grammar::Grammar& grammar() const { return grammar_; }
  ReplyStart reply_to(std::span<const TokenId> prompt) const;

 private:
  bool can_begin_with(grammar::Rule rule, std::span<const TokenId> tokens) const;

  const ChatStyle& style_;
  ReplyOptions options_;
  bool may_call_ = false;
  bool is_constrained_ = false;
  std::set<std::string> unenforced_;
  grammar::Grammar grammar_;
  ReplyRules rules_{};
  grammar::Rule from_turn_opening_ = grammar::Grammar::never;  ///< With no generation prompt.
};

}  // namespace tenon
