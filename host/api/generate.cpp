#include <algorithm>
#include <utility>

#include "host/api/event_queue.hpp"
#include "host/api/media.hpp"
#include "host/api/owner.hpp"
#include "host/api/request.hpp"
#include "host/api/sampling.hpp"

namespace tenon::library {
namespace {

bool has_flag(const tenon_generate_options& options, uint64_t flag) {
  return (options.flags & flag) != 0;
}

std::vector<std::string> read_stop_strings(const tenon_generate_options& options) {
  std::vector<std::string> stops;
  for (const char* given : array(options.stop_strings, options.stop_string_count, "stop_strings")) {
    const std::string_view stop = required_text(given, "a stop string");
    if (stop.empty()) fail(ErrorKind::invalid_argument, "a stop string is empty");
    stops.emplace_back(stop);
  }
  return stops;
}

std::optional<Reply> make_reply(const LoadedModel& model, std::span<const TokenId> prompt,
                                const tenon_generate_options& options) {
  if (!model.has_text() && options.stop_string_count == 0) return std::nullopt;
  const std::shared_ptr<const Text>& text = model.text();
  const bool continues =
      has_flag(options, TENON_GENERATE_CONTINUE_TEXT) ||
      (options.format != nullptr && options.format->state->format.options().continues);
  std::vector<std::string> stops = read_stop_strings(options);
  // The model's own stop strings act as end tokens, and like those they must not cut JSON short.
  const bool is_json = options.format != nullptr && options.format->state->format.options().schema;
  if (!is_json && !has_flag(options, TENON_GENERATE_IGNORE_END)) {
    const std::vector<std::string>& stated = text->assets().generation.stop_strings;
    stops.insert(stops.end(), stated.begin(), stated.end());
  }
  return Reply(text, options.format != nullptr ? options.format->state : nullptr, prompt,
               TextStream(text->tokenizer(), std::move(stops), !continues),
               options.stop_string_count);
}

/// The request's Reply keeps the format alive for as long as its constraint is used.
std::shared_ptr<Constraint> make_constraint(const LoadedModel& model,
                                            std::span<const TokenId> prompt,
                                            const tenon_generate_options& options) {
  if (options.format == nullptr) return nullptr;
  if (options.format->state->text != model.text()) {
    fail(ErrorKind::invalid_argument, "the reply format was made for another model");
  }
  std::shared_ptr<Constraint> constraint = options.format->state->format.constraint(prompt);
  if (constraint && has_flag(options, TENON_GENERATE_IGNORE_END)) {
    fail(ErrorKind::invalid_argument,
         "end tokens cannot be ignored in a reply that has a schema, tools, or its reasoning off");
  }
  return constraint;
}

uint32_t read_choice(const tenon_sampling& given) {
  if (given.choice > UINT32_MAX) {
    fail(ErrorKind::invalid_argument, "choice is {}, but must be below 2^32", given.choice);
  }
  return static_cast<uint32_t>(given.choice);
}

void check_options(const tenon_generate_options& options, const tenon_callbacks& callbacks) {
  check_flags(options.flags,
              TENON_GENERATE_IGNORE_END | TENON_GENERATE_NO_PREFIX_CACHE |
                  TENON_GENERATE_CONTINUE_TEXT | TENON_GENERATE_PROMPT_LOGPROBS |
                  TENON_GENERATE_PROMPT_ONLY | TENON_GENERATE_LAST_LOGITS |
                  TENON_GENERATE_NO_SPECULATION | TENON_GENERATE_END_LOGPROBS,
              "options.flags");
  const bool asks = options.top_logprobs > 0 ||
                    has_flag(options, TENON_GENERATE_PROMPT_LOGPROBS | TENON_GENERATE_END_LOGPROBS);
  if (asks && callbacks.on_logprobs == nullptr) {
    fail(ErrorKind::invalid_argument, "the options ask for logprobs, but on_logprobs is null");
  }
  if (callbacks.on_part != nullptr && options.format == nullptr) {
    fail(ErrorKind::invalid_argument, "on_part is set, but the options have no format");
  }
}

uint32_t saturate(uint64_t count) {
  return static_cast<uint32_t>(std::min<uint64_t>(count, UINT32_MAX));
}

Request make_request(const LoadedModel& model, std::span<const TokenId> prompt,
                     std::span<const PromptImage> images, const tenon_generate_options& options) {
  return {.prompt = {prompt.begin(), prompt.end()},
          .images = {images.begin(), images.end()},
          .adapter = options.adapter != nullptr ? model.find_adapter(options.adapter) : 0,
          .reuse_cache = !has_flag(options, TENON_GENERATE_NO_PREFIX_CACHE),
          .owner = read_owner(options.owner)};
}

RequestTasks read_tasks(const LoadedModel& model, std::span<const TokenId> prompt,
                        const tenon_generate_options& options) {
  GenerateOptions generate{.sampling = model.default_sampling(),
                           .speculates = !has_flag(options, TENON_GENERATE_NO_SPECULATION),
                           .constraint = make_constraint(model, prompt, options),
                           .end_logprobs = has_flag(options, TENON_GENERATE_END_LOGPROBS)};
  if (options.max_tokens > 0) generate.max_tokens = saturate(options.max_tokens);
  if (options.sampling != nullptr) {
    const tenon_sampling sampling = read_struct(options.sampling, "sampling");
    generate.sampling = read_sampling(sampling);
    generate.choice = read_choice(sampling);
  }
  if (model.has_text() && !has_flag(options, TENON_GENERATE_IGNORE_END)) {
    generate.end_tokens = model.text()->style().end_tokens();
  }
  RequestTasks tasks{.scores_prompt = has_flag(options, TENON_GENERATE_PROMPT_LOGPROBS),
                     .top_logprobs = saturate(options.top_logprobs),
                     .last_logits_only = has_flag(options, TENON_GENERATE_LAST_LOGITS)};
  if (has_flag(options, TENON_GENERATE_PROMPT_ONLY)) return tasks;
  model.add_sampling_rules(generate.sampling);
  tasks.generate = std::move(generate);
  return tasks;
}

void generate(const std::shared_ptr<LoadedModel>& model, std::span<const TokenId> prompt,
              std::span<const PromptImage> images, const tenon_generate_options* options,
              const tenon_callbacks* callbacks, tenon_request*& request) {
  const tenon_generate_options given = read_struct(options, "options");
  with_callbacks(callbacks, given.format != nullptr, [&](const tenon_callbacks& listeners) {
    check_options(given, listeners);
    model->expect_kind(ModelKind::generator);
    tenon_request::submit(model, make_request(*model, prompt, images, given),
                          read_tasks(*model, prompt, given), make_reply(*model, prompt, given),
                          listeners, request);
  });
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

// These copy the model's shared_ptr, since a callback may release its handle before they return.

tenon_error* tenon_generate(tenon_model* model, const tenon_token* prompt, size_t count,
                            const tenon_generate_options* options, const tenon_callbacks* callbacks,
                            tenon_request** request) {
  return guarded([&] {
    cleared(request, "request");
    const std::shared_ptr<LoadedModel> state = required(model, "model").state;
    generate(state, array(prompt, count, "prompt"), {}, options, callbacks, *request);
  });
}

tenon_error* tenon_generate_prompt(tenon_model* model, const tenon_prompt* prompt,
                                   const tenon_generate_options* options,
                                   const tenon_callbacks* callbacks, tenon_request** request) {
  return guarded([&] {
    cleared(request, "request");
    const std::shared_ptr<LoadedModel> state = required(model, "model").state;
    if (required(prompt, "prompt").text != state->text()) {
      fail(tenon::ErrorKind::invalid_argument, "the prompt was made for another model");
    }
    generate(state, prompt->state.tokens, prompt->state.images, options, callbacks, *request);
  });
}

tenon_error* tenon_logits(tenon_model* model, const tenon_token* ids, size_t count,
                          const tenon_callbacks* callbacks, tenon_request** request) {
  return guarded([&] {
    cleared(request, "request");
    const std::shared_ptr<LoadedModel> state = required(model, "model").state;
    const std::span tokens = array(ids, count, "ids");
    state->expect_kind(ModelKind::generator);
    // Logits at every position leave nothing to reuse, so cached pages would only take memory.
    tenon::Request work{.prompt = {tokens.begin(), tokens.end()}, .reuse_cache = false};
    with_callbacks(callbacks, false, [&](const tenon_callbacks& listeners) {
      tenon_request::submit(state, std::move(work), {}, std::nullopt, listeners, *request);
    });
  });
}
