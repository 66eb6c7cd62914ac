#include "host/server/openai/requests.hpp"

#include <charconv>

#include "host/server/json.hpp"
#include "host/server/openai/replies.hpp"

namespace tenon::server::openai {
namespace {

constexpr size_t max_choices = 128;
constexpr size_t max_stop_strings = 16;
constexpr size_t max_stop_bytes = 1024;
constexpr int64_t max_top_logprobs = 20;

std::optional<float> optional_number(const Field& field, double low, double high) {
  return field ? std::optional(field.number(low, high)) : std::nullopt;
}

std::vector<tenon_logit_bias> read_logit_bias(const Field& field) {
  std::vector<tenon_logit_bias> biases;
  for (const std::string_view key : field.keys()) {
    api::Token token = 0;
    std::from_chars(key.data(), key.data() + key.size(), token);
    // With one spelling for each, no token can get two biases.
    if (token < 0 || key != std::to_string(token)) {
      field.reject("an object whose keys are token ids");
    }
    biases.push_back({token, field.member(key).number(-100, 100)});
  }
  return biases;
}

SamplingOverrides read_sampling(Members& body) {
  SamplingOverrides sampling{
      .temperature = optional_number(body.take("temperature"), 0, 2),
      .top_p = optional_number(body.take("top_p"), 0, 1),
      .min_p = optional_number(body.take("min_p"), 0, 1),
      .repetition_penalty = optional_number(body.take("repetition_penalty"), 0.01, 100),
      .frequency_penalty = optional_number(body.take("frequency_penalty"), -2, 2),
      .presence_penalty = optional_number(body.take("presence_penalty"), -2, 2)};
  if (const Field top_k = body.take("top_k")) {
    sampling.top_k = std::clamp<int64_t>(top_k.integer(-1, INT64_MAX), 0, INT32_MAX);
  }
  if (const Field bias = body.take("logit_bias")) sampling.logit_bias = read_logit_bias(bias);
  if (const Field seed = body.take("seed")) sampling.seed = seed.bits();
  return sampling;
}

std::string read_stop_string(const Field& field) {
  const std::string& text = field.string();
  if (text.empty() || text.size() > max_stop_bytes || text.find('\0') != std::string::npos) {
    field.reject(fmt::format("a string of 1 to {} bytes, none of them NUL", max_stop_bytes));
  }
  return text;
}

std::vector<std::string> read_stop_strings(const Field& field) {
  if (field.is_string()) return {read_stop_string(field)};
  if (!field.is_array() || field.size() > max_stop_strings) {
    field.reject(fmt::format("a string, or an array of at most {}", max_stop_strings));
  }
  std::vector<std::string> stops(field.size());
  for (size_t i = 0; i < stops.size(); ++i) stops[i] = read_stop_string(field.item(i));
  return stops;
}

/// What both routes take. `call` has its inputs already.
ReplyOptions read_shared(Members& body, Call& call) {
  Generation& generation = call.generation;
  if (const Field model = body.take("model")) generation.model = model.string();
  if (const Field n = body.take("n")) generation.replies = n.integer(1, max_choices);
  if (generation.inputs.size() * generation.replies > max_choices) {
    reject("n", "n times the number of prompts must be at most {}", max_choices);
  }
  if (const Field stop = body.take("stop")) generation.stop_strings = read_stop_strings(stop);
  generation.sampling = read_sampling(body);
  generation.ignore_end = body.take("ignore_eos").flag();
  call.stream = body.take("stream").flag();

  ReplyOptions options{.logprobs = generation.top_logprobs.has_value(),
                       .token_ids = body.take("return_token_ids").flag()};
  if (const Field field = body.take("stream_options")) {
    Members stream(field);
    options.include_usage = stream.take("include_usage").flag();
    stream.expect_off("include_obfuscation", {"false"});
    stream.finish();
  }
  body.expect_off("response_format", {R"({"type": "text"})"});
  body.ignore({"user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key",
               "prompt_cache_retention", "prediction", "parallel_tool_calls"});
  return options;
}

Role read_role(const Field& field) {
  const std::string& role = field.string();
  if (role == "system" || role == "developer") return Role::system;
  if (role == "user") return Role::user;
  if (role == "assistant") return Role::assistant;
  if (role == "tool" || role == "function") {
    throw ApiError(400, "unsupported_parameter",
                   fmt::format("{} is {}, but tools are not supported", field.path(), role),
                   field.path());
  }
  field.reject("system, developer, user or assistant");
}

std::string read_content(const Field& field) {
  if (field.is_string()) return field.string();
  if (!field.is_array()) field.reject("a string, or an array of text parts");
  std::string text;
  for (size_t i = 0; i < field.size(); ++i) {
    const Field part = field.item(i);
    const Field type = part.member("type");
    if (type.string() != "text" && type.string() != "refusal") {
      throw ApiError(400, "unsupported_parameter",
                     fmt::format("{} is {}, but only text is supported", type.path(),
                                 quote(type.string().substr(0, 40))),
                     type.path());
    }
    text += part.member(type.string()).string();
  }
  return text;
}

Message read_message(const Field& field) {
  Members members(field);
  Message message{.role = read_role(members.take("role"))};
  for (const std::string_view key : {"tool_calls", "function_call", "audio"}) {
    members.expect_off(key, {"[]"});
  }
  const Field content = members.take("content");
  if (content || message.role != Role::assistant) message.content = read_content(content);
  if (const Field refusal = members.take("refusal")) message.content += refusal.string();
  if (const Field name = members.take("name")) message.name = name.string();
  for (const std::string_view key : {"thinking", "reasoning", "reasoning_content"}) {
    if (const Field reasoning = members.take(key)) message.reasoning = reasoning.string();
  }
  members.ignore({"annotations", "cache_control"});
  members.finish();
  return message;
}

Chat read_messages(const Field& field) {
  if (field.size() == 0) field.reject("an array of at least one message");
  Chat chat;
  for (size_t i = 0; i < field.size(); ++i) chat.messages.push_back(read_message(field.item(i)));
  return chat;
}

std::optional<uint32_t> read_chat_logprobs(Members& body) {
  const Field top = body.take("top_logprobs");
  const uint32_t count = top ? top.integer(0, max_top_logprobs) : 0;
  if (body.take("logprobs").flag()) return count;
  if (count > 0) reject("top_logprobs", "top_logprobs needs logprobs to be true");
  return std::nullopt;
}

Input read_prompt(const Field& field) {
  if (field.is_string()) return field.string();
  if (!field.is_array()) field.reject("a string, or an array of token ids");
  std::vector<api::Token> ids(field.size());
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = field.item(i).integer(0, INT32_MAX);
  return ids;
}

std::vector<Input> read_prompts(const Field& field) {
  if (!field.is_array() || field.size() == 0 || field.item(0).is_number()) {
    return {read_prompt(field)};
  }
  if (field.size() > max_choices) field.reject(fmt::format("at most {} prompts", max_choices));
  std::vector<Input> prompts(field.size());
  for (size_t i = 0; i < prompts.size(); ++i) prompts[i] = read_prompt(field.item(i));
  return prompts;
}

}  // namespace

Call read_chat(std::string_view body) {
  const JsonBody json(body);
  Members members(json.root());
  members.expect_off("tools", {"[]"});
  members.expect_off("functions", {"[]"});
  members.expect_off("tool_choice", {R"("none")", R"("auto")"});
  members.expect_off("function_call", {R"("none")", R"("auto")"});
  members.expect_off("modalities", {R"(["text"])"});

  Chat chat = read_messages(members.take("messages"));
  if (const Field variables = members.take("chat_template_kwargs");
      variables && !variables.keys().empty()) {
    for (const std::string_view key : {"messages", "tools", "add_generation_prompt"}) {
      if (const Field reserved = variables.member(key)) reserved.reject_as_unsupported();
    }
    chat.variables_json = json.source("chat_template_kwargs");
  }
  Call call{.generation = {.input_field = "messages", .top_logprobs = read_chat_logprobs(members)}};
  call.generation.inputs.emplace_back(std::move(chat));
  for (const std::string_view key : {"max_tokens", "max_completion_tokens"}) {
    if (const Field limit = members.take(key)) {
      call.generation.max_tokens = limit.integer(1, INT64_MAX);
    }
  }
  call.writer = make_chat_writer(read_shared(members, call));
  members.finish();
  return call;
}

Call read_completion(std::string_view body) {
  const JsonBody json(body);
  Members members(json.root());
  members.expect_off("suffix", {R"("")"});

  Call call{.generation = {.inputs = read_prompts(members.take("prompt")),
                           .input_field = "prompt",
                           .max_tokens = 16,
                           .echo = members.take("echo").flag()}};
  Generation& generation = call.generation;
  if (const Field limit = members.take("max_tokens")) {
    generation.max_tokens = limit.integer(0, INT64_MAX);
  }
  if (const Field top = members.take("logprobs"); top && !top.equals("false")) {
    generation.top_logprobs = top.integer(0, max_top_logprobs);
  }
  call.writer = make_completion_writer(read_shared(members, call));
  members.expect_off("best_of", {"1", std::to_string(generation.replies)});
  members.finish();
  return call;
}

}  // namespace tenon::server::openai
