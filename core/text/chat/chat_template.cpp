#include "core/text/chat/chat_template.hpp"

#include <algorithm>

#include "core/support/utf8.hpp"
#include "core/text/chat/json_values.hpp"
#include "core/text/jinja/template.hpp"

namespace tenon {
namespace {

using jinja::Kind;
using jinja::Sandbox;
using jinja::Value;

bool is_identifier(std::string_view text) {
  return std::ranges::all_of(text, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  });
}

Value parse_objects(Sandbox& sandbox, std::string_view json, std::string_view what) {
  Value list = parse_json_value(sandbox, json, what);
  if (!list.is(Kind::list)) {
    fail(ErrorKind::invalid_argument, "the chat's {} must be a JSON array", what);
  }
  for (size_t i = 0; i < list.items().size(); ++i) {
    if (!list.items()[i].is(Kind::dict)) {
      fail(ErrorKind::invalid_argument, "{}[{}] must be a JSON object", what, i);
    }
  }
  return list;
}

/// Turns the caller's JSON into the variables that transformers gives a template.
class VariableBuilder {
 public:
  VariableBuilder(Sandbox& sandbox, const jinja::Template* call_writer)
      : sandbox_(sandbox), call_writer_(call_writer), variables_(jinja::make_dict(sandbox)) {}

  Value build(const TemplateValues& given,
              const std::map<std::string, std::string>& special_tokens) {
    for (const auto& [name, token] : special_tokens) set(variables_, name, text(token));
    set(variables_, "documents", Value::none());
    for (const auto& [key, value] : given.variables.entries()) {
      jinja::set_entry(sandbox_, variables_, key, value);
    }
    set(variables_, "messages", prepare_messages(given.messages));
    set(variables_, "tools", given.tools);
    set(variables_, "add_generation_prompt", Value::boolean(given.add_generation_prompt));
    return variables_;
  }

 private:
  Value text(std::string_view bytes) { return jinja::make_text(sandbox_, bytes); }

  void set(const Value& dict, std::string_view key, Value value) {
    set_field(sandbox_, dict, key, std::move(value));
  }

  Value get(const Value& dict, std::string_view key) { return field(sandbox_, dict, key); }

  Value prepare_messages(const Value& given) {
    jinja::ListBuilder messages(sandbox_);
    for (size_t i = 0; i < given.items().size(); ++i) {
      messages.push(prepare_message(given.items()[i], i));
    }
    return messages.finish();
  }

  /// As transformers does, drops null fields and offers reasoning under both usual names.
  Value prepare_message(const Value& given, size_t index) {
    const Value role = get(given, "role");
    if (!role.is(Kind::text)) {
      fail(ErrorKind::invalid_argument, "messages[{}] needs a \"role\" that is a string", index);
    }
    Value reasoning;
    for (const std::string_view name : {"reasoning_content", "thinking", "reasoning"}) {
      if (!reasoning.is_given()) reasoning = get(given, name);
    }
    Value message = jinja::make_dict(sandbox_);
    if (reasoning.is_given()) set(message, "thinking", reasoning);
    for (const auto& [key, value] : given.entries()) {
      if (value.is_given()) jinja::set_entry(sandbox_, message, key, value);
    }
    if (reasoning.is_given()) set(message, "reasoning_content", reasoning);
    // Templates spell control tokens with the role: '<|' + message.role + '|>'.
    if (is_identifier(role.text())) set(message, "role", text(role.text()));
    if (call_writer_ != nullptr && get(message, "tool_calls").is_given()) write_calls(message);
    return message;
  }

  void write_calls(Value& message) {
    const PromptText written = call_writer_->render(sandbox_, message);
    jinja::TextBuilder content(sandbox_);
    for_each_stretch(written, [&](std::string_view stretch, bool is_plain) {
      is_plain ? content.append(stretch, jinja::Origin::caller) : content.append(stretch);
    });
    set(message, "content", content.finish());
  }

  Sandbox& sandbox_;
  const jinja::Template* call_writer_;
  Value variables_;
};

}  // namespace

jinja::Limits limits_for(const ChatInput& input) {
  const size_t bytes =
      input.messages_json.size() + input.tools_json.size() + input.variables_json.size();
  jinja::Limits limits;
  limits.steps = std::min<uint64_t>(limits.steps, 1'000'000 + 2'000 * bytes);
  return limits;
}

TemplateValues read_template_values(Sandbox& sandbox, const ChatInput& input) {
  const Value variables = input.variables_json.empty()
                              ? jinja::make_dict(sandbox)
                              : parse_json_value(sandbox, input.variables_json, "variables");
  if (!variables.is(Kind::dict)) {
    fail(ErrorKind::invalid_argument, "the chat's variables must be a JSON object");
  }
  for (const std::string_view name : {"messages", "tools", "add_generation_prompt"}) {
    if (field(sandbox, variables, name).is(Kind::undefined)) continue;
    fail(ErrorKind::invalid_argument, "the chat's variables may not set '{}'", name);
  }
  return {
      parse_objects(sandbox, input.messages_json, "messages"),
      input.tools_json.empty() ? Value::none() : parse_objects(sandbox, input.tools_json, "tools"),
      variables, input.add_generation_prompt};
}

struct ChatTemplate::Compiled {
  std::string text;
  jinja::Template program;
  std::map<std::string, std::string> special_tokens;
};

ChatTemplate::ChatTemplate(std::string_view source,
                           std::map<std::string, std::string> special_tokens) {
  for (const auto& [name, token] : special_tokens) {
    if (!utf8::is_valid(token)) fail(ErrorKind::invalid_file, "{} is not valid UTF-8", name);
  }
  try {
    compiled_ = std::make_shared<Compiled>(
        Compiled{std::string(source), jinja::Template(source), std::move(special_tokens)});
  } catch (const Error& error) {
    fail(error.kind(), "chat {}", error.what());
  }
}

PromptText ChatTemplate::render(const ChatInput& input) const {
  Sandbox sandbox(limits_for(input));
  return render(sandbox, read_template_values(sandbox, input));
}

const std::string& ChatTemplate::text() const { return compiled_->text; }

ChatTemplate ChatTemplate::with_call_writer(std::string_view writer) const {
  ChatTemplate extended = *this;
  extended.call_writer_ = std::make_shared<jinja::Template>(writer);
  return extended;
}

ChatTemplate ChatTemplate::with_tool_lister(std::string_view lister) const {
  constexpr std::string_view as_system_text =
      "{% set own = messages[:1] | selectattr('role', 'eq', 'system') | list %}"
      R"({% set content = (own | map(attribute='content') | join) ~ '\n\n' ~ listing %})"
      "{% set messages = [{'role': 'system', 'content': content}] + messages[own | length:] %}";
  // The empty output keeps a line end at the template's start from being trimmed behind the block.
  return {fmt::format("{{% if tools %}}{}{}{{% endif %}}{{{{ '' }}}}{}", lister, as_system_text,
                      text()),
          compiled_->special_tokens};
}

PromptText ChatTemplate::render(Sandbox& sandbox, const TemplateValues& values) const {
  const Value variables =
      VariableBuilder(sandbox, call_writer_.get()).build(values, compiled_->special_tokens);
  try {
    return compiled_->program.render(sandbox, variables);
  } catch (const Error& error) {
    fail(error.kind(), "chat {}", error.what());
  }
}

}  // namespace tenon
