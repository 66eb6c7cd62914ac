#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/text/grammar/notation.hpp"
#include "core/text/reply/chat_style.hpp"
#include "core/text/reply/label.hpp"
#include "core/text/reply/reply_options.hpp"

namespace tenon {

/// The grammar of a whole reply, by where its prompt ends. Each rule ends with the end token.
struct ReplyRules {
  grammar::Rule from_start;
  grammar::Rule from_reasoning = grammar::Grammar::never;
  grammar::Rule from_text;

  /// Where a call would end the reply: as `from_start`, for a prefill that has text behind one.
  grammar::Rule with_text_after_calls = grammar::Grammar::never;
};

/// What decides between the readings of one reply. An earlier tier outweighs all later ones.
enum class Tier : uint8_t { thinking, call_end, spelling, arguments, no_shield };

grammar::Cost cost(Tier tier, int64_t amount);

/// Of each key and each string that a reading finds, in Tier::arguments.
inline constexpr int64_t cost_of_value = -4;

struct ToolSchema {
  std::string name;
  const OrderedJson* parameters;
  bool is_strict;
};

/// What a reply may hold.
struct ReplyContents {
  const OrderedJson* answer = nullptr;  ///< Its schema. Without one, the answer is any text.
  std::vector<ToolSchema> tools;
  std::vector<std::string> barred_tools;  ///< The model knows of these, but may not call them.
};

/// The rules from which each CallSyntax builds the grammar of a reply.
class ReplyBuilder {
 public:
  using Rule = grammar::Rule;

  struct Tool {
    std::string name;
    Rule call;  ///< Its arguments, with the marks that report the call.
  };

  /// All four must outlive it.
  ReplyBuilder(grammar::Grammar& grammar, const ChatStyle& style, const ReplyOptions& options,
               const ReplyContents& contents);

  grammar::Grammar& grammar() const { return g_; }
  const ChatStyle& style() const { return style_; }
  const ReplyOptions& options() const { return options_; }
  const ReplyContents& contents() const { return contents_; }

  bool may_answer() const { return options_.tool_choice != ToolChoice::required; }
  bool is_free() const { return may_answer() && !answer_; }  ///< Any text can be the answer.

  /// If not, the grammar only reads the reply, and must take any text.
  bool is_constrained() const;

  Rule mark(Label label, std::string_view json = "");
  Rule marker(std::string_view tag) { return g_.literal(style_.marker(tag)); }
  Rule end() const { return end_; }
  Rule gap() const { return gap_; }  ///< A little white space.
  Rule any_text() const { return any_text_; }

  /// All that can precede a marker which must be first.
  Rule blank() const { return blank_; }

  /// A space in `text` stands for JSON's white space, or none.
  Rule spaced(std::string_view text);

  /// Free text with a label, up to one of the exits.
  Rule text_until(Label label, std::vector<Rule> exits);

  /// In a syntax whose messages all have headers: a message's text, and `next` after its end.
  Rule message_body(Label label, Rule next);

  /// The answer and the end token, if the reply may be one. `closer` may follow one with a schema.
  Rule answer(Rule closer = grammar::Grammar::never);

  /// A control token inside a string, where it stands for its spelling.
  Rule control_token_in_string(std::string_view except = "");

  /// Stands behind a marked key and its colon. Of the readings of one call, it favours that with
  /// the most keys, unless one is repeated.
  Rule counting_key();

  /// Lets a model end its reply inside a raw string that has taken in the call's `closer`. Such a
  /// call broke its schema, and is reported as cut short. `contents` is the rest of that string.
  Rule giving_up(Rule closer, Rule contents);

  /// Each tool's arguments are an object in one of these notations.
  std::vector<Tool> compile_tools(std::initializer_list<grammar::Notation*> notations);
  std::vector<Tool> json_tools();

  /// A tool's name, then `between`, then its arguments.
  Rule any_tool(const std::vector<Tool>& tools, Rule between);

  /// The name of a tool that the model may not call.
  Rule barred_name();

  /// The model's own name for a call, which is not kept.
  Rule call_id();

  /// One call, or unless the reply is held to one, more with separators.
  Rule several(Rule call, Rule separator);

  /// Finishes the grammar, and fails if no value satisfies one of the schemas. Returns the keywords
  /// that are not enforced.
  std::set<std::string> finish();

 private:
  grammar::Grammar& g_;
  const ChatStyle& style_;
  const ReplyOptions& options_;
  const ReplyContents& contents_;
  std::set<std::string> unenforced_;
  std::vector<std::pair<std::string, Rule>> schemas_;  ///< With what errors call each.
  grammar::Notation json_;
  std::optional<Rule> answer_;
  Rule end_;
  Rule gap_;
  Rule any_text_;
  Rule blank_;
};

}  // namespace tenon
