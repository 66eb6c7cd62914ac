#include "host/server/openai/requests.hpp"

#include "host/server/jobs/fields.hpp"
#include "host/server/jobs/generation_fields.hpp"
#include "host/server/jobs/media_fields.hpp"
#include "host/server/jobs/reasoning_fields.hpp"
#include "host/server/openai/custom_tool.hpp"
#include "host/server/openai/replies.hpp"
#include "host/server/openai/tools.hpp"

namespace tenon::server::openai {
namespace {

constexpr size_t max_choices = 128;
constexpr int64_t max_top_logprobs = 20;

/// What chats and completions take. `call` has its inputs already.
CompletionOptions read_shared(Members& body, Call& call) {
  Generation& generation = call.generation;
  if (const Field n = body.take("n")) generation.replies = n.integer(1, max_choices);
  if (generation.inputs.size() * generation.replies > max_choices) {
    reject("n", "n times the number of prompts must be at most {}", max_choices);
  }
  body.expect_off("best_of", {"1", std::to_string(generation.replies)});
  call.stream = body.take("stream").flag();

  CompletionOptions options{.logprobs = generation.top_logprobs.has_value(),
                            .token_ids = body.take("return_token_ids").flag()};
  if (const Field field = body.take("stream_options")) {
    Members stream(field);
    options.include_usage = stream.take("include_usage").flag();
    stream.ignore({"include_obfuscation"});
    stream.finish();
  }
  return options;
}

ToolCall read_call(const Field& field) {
  Members members(field);
  const Field type = members.take("type");
  const bool is_custom = type && read_choice(type, {"function", "custom"}) == 1;
  Members function(members.take(is_custom ? "custom" : "function"));
  ToolCall call{read_optional_string(members.take("id")), function.take("name").string()};
  if (is_custom) {
    call.arguments = custom_tool_arguments(function.take("input").string());
  } else {
    const Field arguments = function.take("arguments");
    call.arguments =
        arguments.is_object() ? std::string(arguments.source()) : read_optional_string(arguments);
  }
  function.ignore({"index", "parsed_arguments"});
  function.finish();
  members.ignore({"index", "cache_control"});
  members.finish();
  return call;
}

void read_message(const Field& field, Chat& chat) {
  Members members(field);
  const Field role = members.take("role");
  ChatMessage message{.role = role.equals(R"("tool")") ? Role::tool : read_role(role)};
  for (const std::string_view key : {"function_call", "audio", "images"}) {
    members.expect_off(key, {"[]"});
  }
  const Field content = members.take("content");
  std::optional<std::string> text = "";
  if (message.role == Role::system) {
    text = read_system_text(content);
  } else if (content || message.role != Role::assistant) {
    read_content(content, message);
  }
  message.content += text.value_or("") + read_optional_string(members.take("refusal"));
  if (const Field name = members.take("name")) message.name = name.string();
  for (const std::string_view key : {"thinking", "reasoning", "reasoning_content"}) {
    if (const Field reasoning = members.take(key)) message.reasoning = reasoning.string();
  }
  if (message.role == Role::tool) message.call_id = members.take("tool_call_id").string();
  if (message.role != Role::assistant) members.expect_off("tool_calls", {"[]"});
  const Field calls = members.take("tool_calls");
  for (size_t i = 0; calls && i < calls.size(); ++i)
    message.calls.push_back(read_call(calls.item(i)));
  // Mistral's and DeepSeek's way to prefill a reply. Only the last message's counts.
  chat.continues_final_message = message.role == Role::assistant && members.take("prefix").flag();
  members.ignore({"annotations", "cache_control", "parsed", "provider_specific_fields"});
  members.finish();
  if (text) chat.messages.push_back(std::move(message));
}

Chat read_messages(const Field& field) {
  if (field.size() == 0) field.reject("an array of at least one message");
  Chat chat;
  for (size_t i = 0; i < field.size(); ++i) read_message(field.item(i), chat);
  return chat;
}

std::optional<uint32_t> read_chat_logprobs(Members& body) {
  const Field top = body.take("top_logprobs");
  const uint32_t count = top ? top.integer(0, max_top_logprobs) : 0;
  if (body.take("logprobs").flag()) return count;
  if (count > 0) reject("top_logprobs", "top_logprobs needs logprobs to be true");
  return std::nullopt;
}

void read_json_schema(Members& format, api::ReplyOptions& reply) {
  reply.json_schema = read_schema(format.take("schema"));
  reply.lenient = !format.take("strict").flag();
  format.ignore({"name"});
  format.ignore_hints({"description"});
}

}  // namespace

Role read_role(const Field& field) {
  const std::string role = field.string();
  if (role == "system" || role == "developer") return Role::system;
  if (role == "user") return Role::user;
  if (role == "assistant") return Role::assistant;
  if (role == "function") refuse_value(field, "results must come in the role tool");
  field.reject("system, developer, user, assistant or tool");
}

void read_format(const Field& field, api::ReplyOptions& reply) {
  if (!field) return;
  Members format(field);
  const size_t type = read_choice(format.take("type"), {"text", "json_object", "json_schema"});
  if (type == 0) {
    reply.json_schema.clear();
  } else if (type == 1) {
    const Field schema = format.take("schema");
    reply.json_schema = schema ? read_schema(schema) : std::string(any_object_schema);
  } else if (const Field nested = format.take("json_schema")) {
    Members inner(nested);
    read_json_schema(inner, reply);
    inner.finish();
  } else {
    read_json_schema(format, reply);
  }
  format.finish();
}

Call read_chat(const Field& body) {
  Members members(body);
  Chat chat = read_messages(members.take("messages"));
  ToolReader tools(ToolReader::Layout::nested);
  tools.read(members.take("tools"));
  tools.read_choice_into(members, chat.reply);
  read_format(members.take("response_format"), chat.reply);
  read_reasoning_fields(members, chat);
  members.ignore_hints({"web_search_options"});

  Call call{.generation = {.input_field = "messages",
                           .has_unenforced_grammar = tools.has_grammar(),
                           .top_logprobs = read_chat_logprobs(members)}};
  call.generation.inputs.emplace_back(std::move(chat));
  call.writer = make_chat_writer(read_shared(members, call), tools.origins());
  finish_generation(members, call.generation, 1);
  return call;
}

Call read_completion(const Field& body) {
  Members members(body);
  Call call{.generation = {.inputs = read_prompts(members.take("prompt"), max_choices),
                           .input_field = "prompt",
                           .max_tokens = 16,
                           .echo = members.take("echo").flag()}};
  Generation& generation = call.generation;
  if (const Field top = members.take("logprobs"); top && !top.equals("false")) {
    generation.top_logprobs = top.integer(0, max_top_logprobs);
  }
  read_format(members.take("response_format"), generation.continuation);
  call.writer = make_completion_writer(read_shared(members, call));
  members.ignore({"parallel_tool_calls"});
  finish_generation(members, generation, 0);
  return call;
}

}  // namespace tenon::server::openai
