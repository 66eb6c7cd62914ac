#include "host/server/jobs/reasoning_fields.hpp"

#include "host/server/jobs/fields.hpp"

namespace tenon::server {
namespace {

/// Templates take an effort, not a number of tokens.
void read_budget(const Field& field, Chat& chat) {
  if (!field) return;
  const int64_t budget = field.integer(1, INT64_MAX);
  chat.effort = budget < 4096 ? Effort::low : budget < 16384 ? Effort::medium : Effort::high;
}

void read_switch(const Field& field, Chat& chat) {
  if (field) chat.thinking = field.flag();
}

/// Anthropic's object. "between_tools" asks for no reasoning before the answer.
void read_thinking(const Field& field, Chat& chat) {
  if (!field.is_object()) return read_switch(field, chat);
  Members thinking(field);
  chat.thinking =
      read_choice(thinking.take("type"), {"enabled", "adaptive", "disabled", "between_tools"}) < 2;
  read_budget(thinking.take("budget_tokens"), chat);
  thinking.ignore({"display", "block_binding"});
  thinking.finish();
}

void read_template_variables(const Field& variables, Chat& chat) {
  if (!variables || variables.keys().empty()) return;
  for (const std::string_view key : {"messages", "tools", "add_generation_prompt"}) {
    if (const Field reserved = variables.member(key)) reserved.reject_as_unsupported();
  }
  read_switch(variables.member("enable_thinking"), chat);
  chat.variables_json = variables.source();
}

}  // namespace

void read_reasoning_fields(Members& body, Chat& chat) {
  read_thinking(body.take("thinking"), chat);
  read_reasoning_object(body.take("reasoning"), chat);
  read_effort(body.take("reasoning_effort"), chat);
  const Field think = body.take("think");  // Ollama's: a boolean or a level.
  think.is_string() ? read_effort(think, chat) : read_switch(think, chat);
  read_switch(body.take("enable_thinking"), chat);
  read_template_variables(body.take("chat_template_kwargs"), chat);
}

void read_reasoning_object(const Field& field, Chat& chat) {
  if (!field) return;
  Members reasoning(field);
  if (const Field budget = reasoning.take("max_tokens")) {
    read_budget(budget, chat);
    chat.thinking = true;
  }
  read_effort(reasoning.take("effort"), chat);
  read_switch(reasoning.take("enabled"), chat);
  reasoning.ignore_hints({"summary", "generate_summary", "context", "mode"});
  reasoning.finish();
}

void read_effort(const Field& field, Chat& chat) {
  if (!field) return;
  const size_t level =
      read_choice(field, {"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  chat.thinking = level > 0;
  if (level > 0) chat.effort = static_cast<Effort>(level - 1);
}

}  // namespace tenon::server
