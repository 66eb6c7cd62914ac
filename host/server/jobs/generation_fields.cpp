#include "host/server/jobs/generation_fields.hpp"

#include <algorithm>

#include "core/support/parse_number.hpp"
#include "host/server/base/api_error.hpp"
#include "host/server/jobs/cache_fields.hpp"
#include "host/server/jobs/fields.hpp"
#include "host/server/jobs/unsupported_fields.hpp"

namespace tenon::server {
namespace {

constexpr size_t max_stop_strings = 16;
constexpr size_t max_stop_bytes = 1024;

std::vector<std::pair<TokenId, float>> read_logit_bias(const Field& field) {
  std::vector<std::pair<TokenId, float>> biases;
  for (const std::string_view key : field.keys()) {
    const api::Token token = parse_number<api::Token>(key).value_or(-1);
    // With one spelling for each, no token can get two biases.
    if (token < 0 || key != std::to_string(token)) {
      field.reject("an object whose keys are token ids");
    }
    biases.emplace_back(token, static_cast<float>(field.member(key).number(-100, 100)));
  }
  return biases;
}

/// llama.cpp and Ollama penalize only the last `repeat_last_n` tokens. Here it is all or none.
void read_penalty_window(const Field& field, SamplingOptions& sampling) {
  if (!field) return;
  const int64_t window = field.integer(-1, INT64_MAX);
  if (window == 0) sampling.repetition_penalty = 1;
  if (window <= 0) return;
  if (sampling.repetition_penalty.value_or(1) != 1) {
    throw ApiError(400, "unsupported_parameter",
                   field.path() + " must be -1 or 0: the penalty covers the whole context",
                   field.path());
  }
  field.report_as_ignored();
}

/// A request has narrower ranges than the sampler, as in OpenAI's API.
std::pair<double, double> range_of(const RealSamplingOption& option) {
  if (option.member == &SamplingOptions::temperature) return {0, 2};
  if (option.member == &SamplingOptions::repetition_penalty) return {0.01, 100};
  return {option.low, option.high};
}

void read_sampling(Members& body, SamplingOptions& sampling) {
  for (const RealSamplingOption& option : real_sampling_options) {
    const auto read = [&, range = range_of(option)](const Field& field) {
      if (field)
        sampling.*option.member = static_cast<float>(field.number(range.first, range.second));
    };
    if (option.member == &SamplingOptions::repetition_penalty) read(body.take("repeat_penalty"));
    read(body.take(option.name));
  }
  read_penalty_window(body.take("repeat_last_n"), sampling);
  if (const Field samples = body.take("do_sample"); samples && !samples.flag()) {
    sampling.temperature = 0;
  }
  if (const Field top_k = body.take("top_k")) {
    sampling.top_k = std::clamp<int64_t>(top_k.integer(-1, INT64_MAX), 0, INT32_MAX);
  }
  if (const Field bias = body.take("logit_bias")) sampling.logit_bias = read_logit_bias(bias);
  if (const Field seed = body.take("seed")) sampling.seed = seed.bits();
}

std::string read_stop_string(const Field& field) {
  std::string text = field.string();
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

/// The fields that may also stand in Ollama's `options`. Of two names for one, the later wins.
void read_options(Members& body, Generation& generation, int64_t fewest_tokens) {
  read_sampling(body, generation.sampling);
  for (const std::string_view key : {"max_tokens", "num_predict", "n_predict", "max_new_tokens",
                                     "max_completion_tokens", "max_output_tokens"}) {
    const Field limit = body.take(key);
    // -2 is Ollama's and llama.cpp's "until the context is full", which is where any reply ends.
    if (limit.equals("-1") || (key.ends_with("_predict") && limit.equals("-2"))) {
      generation.max_tokens.reset();
    } else if (limit) {
      generation.max_tokens = limit.integer(fewest_tokens, INT64_MAX);
    }
  }
  if (const Field length = body.take_refused("max_length")) {
    throw ApiError(400, "unsupported_parameter",
                   length.path() + " is not supported. Use max_tokens, which counts only the reply",
                   length.path());
  }
  for (const std::string_view key : {"stop", "stop_sequences"}) {
    if (const Field stops = body.take(key)) generation.stop_strings = read_stop_strings(stops);
  }
}

/// llama.cpp's, vLLM's and Ollama's ways to ask for JSON.
void read_json_constraint(Members& body, api::ReplyOptions& reply) {
  const auto read = [&](const Field& schema) {
    if (schema) reply.json_schema = schema.is_string() ? schema.string() : read_schema(schema);
  };
  const Field format = body.take("format");
  if (format.equals(R"("json")")) {
    reply.json_schema = any_object_schema;
  } else if (format && !format.equals(R"("")")) {
    reply.json_schema = read_schema(format);
  }
  read(body.take("json_schema"));
  read(body.take("guided_json"));
  if (const Field field = body.take("structured_outputs")) {
    Members outputs(field);
    if (outputs.take("json_object").flag()) reply.json_schema = any_object_schema;
    read(outputs.take("json"));
    for (const std::string_view key : {"choice", "regex", "grammar", "structural_tag"}) {
      outputs.expect_off(key, {});
    }
    outputs.finish();
  }
}

void read_continuation(Members& body, Chat& chat) {
  if (const Field field = body.take("continue_final_message")) {
    chat.continues_final_message = field.flag();
  }
  const bool continues = chat.reply.continues = chat.continues_final_message;
  if (continues && (chat.messages.empty() || chat.messages.back().role != Role::assistant)) {
    reject("continue_final_message",
           "continue_final_message needs a last message of the assistant's");
  }
  if (const Field opens = body.take("add_generation_prompt")) {
    if (continues && opens.flag()) opens.reject("false when the last message is continued");
    chat.add_generation_prompt = continues || opens.flag();
  }
}

}  // namespace

void finish_generation(Members& body, Generation& generation, int64_t fewest_tokens) {
  generation.model = read_optional_string(body.take("model"));
  if (const Field field = body.take("options")) {
    Members options(field);
    read_options(options, generation, fewest_tokens);
    refuse_unsupported_sampling(options);
    options.finish();
  }
  read_options(body, generation, fewest_tokens);
  generation.ignore_end = body.take("ignore_eos").flag();
  read_cache_fields(body, generation);

  Chat* chat = std::get_if<Chat>(&generation.inputs.front());
  read_json_constraint(body, chat != nullptr ? chat->reply : generation.continuation);
  if (chat != nullptr) read_continuation(body, *chat);
  // A chat's template writes its own special tokens, and a text gets the tokenizer's.
  body.expect_off("add_special_tokens", {chat != nullptr ? "false" : "true"});

  body.ignore({"store", "service_tier", "prompt_cache_key", "prompt_cache_retention",
               "prompt_cache_options", "prediction", "client_metadata", "cache_control",
               "inference_geo", "speed"});
  body.ignore_hints({"verbosity", "cache_prompt", "keep_alive", "context_management"});
  refuse_unsupported_sampling(body);
  refuse_unsupported_features(body);
  body.finish();
}

}  // namespace tenon::server
