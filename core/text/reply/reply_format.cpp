#include "core/text/reply/reply_format.hpp"

#include <utility>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/text/chat/tool_limits.hpp"
#include "core/text/grammar/constraint.hpp"
#include "core/text/grammar/matcher.hpp"
#include "core/text/reply/prefill.hpp"

namespace tenon {
namespace {

using Json = OrderedJson;

ToolSchema read_tool(const Json& tool, size_t index) {
  static const Json no_parameters{{"type", "object"}, {"additionalProperties", false}};
  const Json& function = tool.contains("function") ? tool["function"] : tool;
  const std::string name =
      function.contains("name") && function["name"].is_string() ? function["name"] : "";
  if (name.empty() || name.size() > max_tool_name_bytes ||
      name.find_first_not_of(tool_name_characters) != std::string::npos) {
    fail(ErrorKind::invalid_argument,
         "tools[{}] needs a name of 1 to {} letters, digits, dots, dashes and underscores", index,
         max_tool_name_bytes);
  }
  const bool has_parameters = function.contains("parameters") && !function["parameters"].is_null();
  return {name, has_parameters ? &function["parameters"] : &no_parameters,
          function.contains("strict") && function["strict"] == true};
}

ReplyContents read_tools(const Json& tools, const ReplyOptions& options) {
  if (!tools.is_array() || tools.size() > max_tools) {
    fail(ErrorKind::invalid_argument, "tools must be an array of at most {}", max_tools);
  }
  const std::set<std::string> allowed(options.allowed_tools.begin(), options.allowed_tools.end());
  ReplyContents contents;
  std::set<std::string> names;
  for (const Json& given : tools) {
    ToolSchema tool = read_tool(given, names.size());
    if (!names.insert(tool.name).second) {
      fail(ErrorKind::invalid_argument, "two tools are named {}", tool.name);
    }
    if (options.tool_choice == ToolChoice::none ||
        (!allowed.empty() && !allowed.contains(tool.name))) {
      contents.barred_tools.push_back(tool.name);
    } else {
      contents.tools.push_back(std::move(tool));
    }
  }
  for (const std::string& name : allowed) {
    if (names.contains(name)) continue;
    fail(ErrorKind::invalid_argument, "tool_choice names {}, which is not among the tools", name);
  }
  if (options.tool_choice == ToolChoice::required && names.empty()) {
    fail(ErrorKind::invalid_argument, "tool_choice requires a call, but there are no tools");
  }
  if (!options.is_chat && !names.empty()) {
    fail(ErrorKind::invalid_argument, "only the reply to a chat can call tools");
  }
  return contents;
}

}  // namespace

ReplyFormat::ReplyFormat(const ChatStyle& style, ReplyOptions options, Reservation memory)
    : style_(style), options_(std::move(options)), grammar_(std::move(memory)) {
  if (options_.continues && options_.schema) {
    fail(ErrorKind::invalid_argument,
         "a reply that continues a message cannot be held to a schema");
  }
  const Json tools =
      options_.tools_json.empty() ? Json::array() : parse_schema_json(options_.tools_json, "tools");
  const Json schema = options_.schema ? parse_schema_json(*options_.schema, "the schema") : Json();
  ReplyContents contents = read_tools(tools, options_);
  if (options_.schema) contents.answer = &schema;
  may_call_ = !contents.tools.empty();

  ReplyBuilder builder(grammar_, style, options_, contents);
  is_constrained_ = builder.is_constrained();
  if (is_constrained_ && style.end_tokens().empty()) {
    fail(ErrorKind::unsupported, "the model has no end token, so a reply could never be complete");
  }
  if (options_.is_chat) {
    rules_ = style.conventions().calls->rules(builder);
    from_turn_opening_ = grammar_.choice(
        {grammar_.sequence({builder.mark(Label::syntax), grammar_.literal(style.turn_opening()),
                            grammar::Grammar::cut, rules_.from_start}),
         rules_.from_start});
  } else {
    rules_.from_start = rules_.from_text = builder.answer();
  }
  unenforced_ = builder.finish();
  if (is_constrained_) style.lexicon();  // Here, so that the engine's thread never waits for it.
}

ReplyStart ReplyFormat::reply_to(std::span<const TokenId> prompt) const {
  if (!options_.is_chat) return {rules_.from_start};
  if (!options_.continues) {
    if (style_.ends_between_turns(prompt)) return {from_turn_opening_};
    return {style_.ends_in_reasoning(prompt) ? rules_.from_reasoning : rules_.from_start};
  }

  // A prefill is replayed through the grammar, so that it may stop anywhere, even inside a tag.
  Prefill prefill = find_prefill(style_, prompt, options_.may_reason);
  if (prefill.is_empty) return {.rule = rules_.from_start, .has_empty_prefill = true};
  if (!prefill.tokens.empty()) {
    const bool keeps_text =
        may_call_ &&
        has_text_after_call(style_, grammar_, rules_.with_text_after_calls, prefill.tokens);
    const grammar::Rule rule = keeps_text ? rules_.with_text_after_calls : rules_.from_start;
    if (may_call_) break_line_before_open_call(style_, grammar_, rule, prefill.tokens);
    if (can_begin_with(rule, prefill.tokens)) return {rule, std::move(prefill.tokens)};
  }
  return {prefill.ends_in_reasoning ? rules_.from_reasoning : rules_.from_text};
}

bool ReplyFormat::can_begin_with(grammar::Rule rule, std::span<const TokenId> tokens) const {
  grammar::Matcher matcher(grammar_, rule, grammar::audience::accepting);
  for (const TokenId token : tokens)
    matcher.move_to(matcher.next(matcher.start(), style_.bytes(token)));
  return matcher.start() != grammar::Matcher::dead;
}

std::unique_ptr<Constraint> ReplyFormat::constraint(std::span<const TokenId> prompt) const {
  if (!is_constrained_) return nullptr;
  const ReplyStart start = reply_to(prompt);
  std::unique_ptr<Constraint> held =
      grammar::make_constraint(style_.lexicon(), grammar_, start.rule);
  for (const TokenId token : start.prefill) held->accept(token);
  return held;
}

}  // namespace tenon
