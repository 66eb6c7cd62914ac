#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/text/jinja/template.hpp"
#include "core/text/jinja/value.hpp"
#include "core/text/prompt_text.hpp"

namespace tenon {

struct ChatMessage {
  std::string role;
  std::string content;
};

/// What a chat template is rendered with, as JSON texts. The order of keys is kept.
struct ChatInput {
  std::string messages_json;   ///< An array of objects, each with a "role".
  std::string tools_json;      ///< An array of objects, or empty.
  std::string variables_json;  ///< An object such as {"enable_thinking": false}, or empty.
  bool add_generation_prompt = true;
};

/// The same, parsed.
struct TemplateValues {
  jinja::Value messages;
  jinja::Value tools;  ///< None if there are none.
  jinja::Value variables;
  bool add_generation_prompt = true;
};

/// A short chat gets fewer steps, so that a template which never ends is soon found out.
jinja::Limits limits_for(const ChatInput& input);

/// Fails with invalid_argument on bad JSON or a wrong shape.
TemplateValues read_template_values(jinja::Sandbox& sandbox, const ChatInput& input);

/// A model's Jinja chat template, rendered as transformers renders it.
class ChatTemplate {
 public:
  /// `special_tokens` maps variables (bos_token, eos_token, ...) to their text. Fails with
  /// invalid_file, naming the line, if `source` does not parse.
  ChatTemplate(std::string_view source, std::map<std::string, std::string> special_tokens);

  /// Marks the bytes that came from `input` as plain. Fails with invalid_argument on bad JSON, a
  /// wrong shape, or a template that raises. Any number of threads may call it at once.
  PromptText render(const ChatInput& input) const;
  PromptText render(jinja::Sandbox& sandbox, const TemplateValues& values) const;

  const std::string& text() const;

  /// For a template that writes no calls. A message that has `tool_calls` gets a new content, which
  /// the Jinja `writer` makes from its fields.
  ChatTemplate with_call_writer(std::string_view writer) const;

  /// For a template that lists no tools. The Jinja `lister`, which has one line, sets `listing`
  /// from `tools`. That text ends the first system message.
  ChatTemplate with_tool_lister(std::string_view lister) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
  std::shared_ptr<const jinja::Template> call_writer_;
};

/// The text for ChatInput::messages_json. Invalid UTF-8 becomes U+FFFD.
std::string messages_to_json(std::span<const ChatMessage> messages);

}  // namespace tenon
