#include "core/text/reply/reply_builder.hpp"

#include <utility>

#include "core/support/error.hpp"
#include "core/text/grammar/schema.hpp"

namespace tenon {

using namespace grammar;

Cost cost(Tier tier, int64_t amount) {
  Cost all{};
  all.at(static_cast<size_t>(tier)) = amount;
  return all;
}

ReplyBuilder::ReplyBuilder(Grammar& grammar, const ChatStyle& style, const ReplyOptions& options,
                           const ReplyContents& contents)
    : g_(grammar),
      style_(style),
      options_(options),
      contents_(contents),
      json_(g_),
      end_(g_.literal({&ChatStyle::end_byte, 1})),
      gap_(g_.repeat(g_.bytes(byte_set(" \n")), {0, 4})),
      any_text_(g_.repeat(g_.bytes(~byte_set({&ChatStyle::end_byte, 1})), {}, true)),
      blank_(gap_) {
  if (contents_.answer != nullptr) {
    const Strictness strictness{"the schema", !options_.is_lenient, &unenforced_};
    answer_ = SchemaCompiler(g_, *contents_.answer, strictness).whole(json_);
    schemas_.emplace_back(strictness.schema, *answer_);
  }
  if (is_free())
    blank_ = g_.repeat(g_.bytes(byte_set(std::string(" \n") + ChatStyle::control_byte)));
}

bool ReplyBuilder::is_constrained() const {
  return answer_ || !contents_.tools.empty() || !contents_.barred_tools.empty() ||
         (options_.is_chat && !options_.may_reason && style_.can_reason());
}

Rule ReplyBuilder::mark(Label label, std::string_view json) {
  return g_.mark(static_cast<uint8_t>(label), json);
}

Rule ReplyBuilder::spaced(std::string_view text) {
  std::vector<Rule> parts;
  for (size_t gap = 0; (gap = text.find(' ')) != std::string_view::npos;
       text.remove_prefix(gap + 1)) {
    parts.insert(parts.end(), {g_.literal(text.substr(0, gap)), json_.space()});
  }
  parts.push_back(g_.literal(text));
  return g_.sequence(std::move(parts));
}

Rule ReplyBuilder::text_until(Label label, std::vector<Rule> exits) {
  return g_.sequence({mark(label), any_text_, g_.choice(std::move(exits))});
}

Rule ReplyBuilder::message_body(Label label, Rule next) {
  const Rule closing = mark(label == Label::text ? Label::paragraph : Label::reasoning_tag);
  const Rule close = marker(style_.conventions().calls->message_close);
  return text_until(label, {g_.sequence({closing, close, Grammar::cut, next}),
                            is_free() ? end_ : Grammar::never});
}

Rule ReplyBuilder::answer(Rule closer) {
  if (!may_answer()) return Grammar::never;
  if (!answer_) return text_until(Label::text, {end_});
  const Rule ending = g_.choice({end_, g_.sequence({mark(Label::syntax), closer, end_})});
  return g_.sequence({mark(Label::syntax), gap_, mark(Label::text), *answer_, ending});
}

Rule ReplyBuilder::control_token_in_string(std::string_view except) {
  const std::string markers = style_.marker_bytes() + ChatStyle::control_byte;
  return g_.unusual(g_.bytes(byte_set(markers) & ~byte_set(style_.marker(except))));
}

Rule ReplyBuilder::counting_key() {
  return g_.score([](const Reading& reading) {
    constexpr int64_t cost_of_repeated_key = 1 << 20;
    std::optional<std::string_view> key;
    size_t depth = 0;
    for (size_t i = reading.mark_count(); i-- > 0;) {
      const auto label = static_cast<Label>(reading.mark(i).label);
      if (label == Label::call || (label == Label::object && depth-- == 0)) break;
      if (label == Label::object_end) ++depth;
      if (label != Label::key || depth > 0) continue;
      if (key == reading.text_after(i)) return cost(Tier::arguments, cost_of_repeated_key);
      if (!key) key = reading.text_after(i);
    }
    return cost(Tier::arguments, cost_of_value);
  });
}

Rule ReplyBuilder::giving_up(Rule closer, Rule contents) {
  return g_.sequence({g_.gate(audience::accepting), closer, contents, end_});
}

std::vector<ReplyBuilder::Tool> ReplyBuilder::compile_tools(
    std::initializer_list<Notation*> notations) {
  std::vector<Tool> tools;
  for (const auto& [name, parameters, is_strict] : contents_.tools) {
    const Strictness strictness{"the schema of the tool " + name, is_strict, &unenforced_};
    SchemaCompiler compiler(g_, *parameters, strictness);
    std::vector<Rule> spellings;
    for (Notation* notation : notations)
      spellings.push_back(compiler.whole(*notation, types::object));
    const Rule arguments = g_.choice(std::move(spellings));
    schemas_.emplace_back(strictness.schema, arguments);
    tools.push_back({name, g_.sequence({mark(Label::call, name), mark(Label::json), arguments,
                                        mark(Label::syntax)})});
  }
  return tools;
}

std::vector<ReplyBuilder::Tool> ReplyBuilder::json_tools() {
  Notation json(g_, Coverage::complete, control_token_in_string());
  return compile_tools({&json});
}

Rule ReplyBuilder::any_tool(const std::vector<Tool>& tools, Rule between) {
  std::vector<Rule> options;
  options.reserve(tools.size());
  for (const auto& [name, call] : tools)
    options.push_back(g_.sequence({g_.literal(name), between, call}));
  return g_.choice(std::move(options));
}

Rule ReplyBuilder::barred_name() {
  std::vector<Rule> names;
  names.reserve(contents_.barred_tools.size());
  for (const std::string& name : contents_.barred_tools) names.push_back(g_.literal(name));
  return g_.choice(std::move(names));
}

Rule ReplyBuilder::call_id() {
  return g_.repeat(g_.choice({g_.range('0', '9'), g_.range('a', 'z'), g_.range('A', 'Z')}),
                   {1, 32});
}

Rule ReplyBuilder::several(Rule call, Rule separator) {
  if (options_.is_single_call) return call;
  return g_.sequence({call, g_.repeat(g_.sequence({separator, call}))});
}

std::set<std::string> ReplyBuilder::finish() {
  g_.finish();
  for (const auto& [what, rule] : schemas_) {
    if (!g_.is_live(rule)) fail(ErrorKind::invalid_argument, "no value satisfies {}", what);
  }
  return std::move(unenforced_);
}

}  // namespace tenon
