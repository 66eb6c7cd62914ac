#include "host/server/jobs/submission.hpp"

#include <utility>

#include "host/common/sampling.hpp"
#include "host/server/jobs/cost.hpp"

namespace tenon::server {
namespace {

void check_logit_bias(const SamplingOptions& given, const ServedModel& model) {
  for (const auto& [token, bias] : given.logit_bias) {
    if (std::cmp_less(token, model.info.vocabulary)) continue;
    reject("logit_bias", "logit_bias has token {}, outside the vocabulary of {}", token,
           model.info.vocabulary);
  }
}

api::Request generate(const ServedModel& served, const Prompt& prompt,
                      const api::GenerateOptions& options, api::Callbacks callbacks) {
  return prompt.with_media
             ? served.model.generate(*prompt.with_media, options, std::move(callbacks))
             : served.model.generate(prompt.tokens, options, std::move(callbacks));
}

}  // namespace

Submission::Submission(Generation generation, Charge inputs, api::Owner owner,
                       std::unique_ptr<Lease> lease, Callback on_notices)
    : generation_(std::move(generation)),
      inputs_(std::move(inputs)),
      owner_(std::move(owner)),
      lease_(std::move(lease)),
      on_notices_(std::move(on_notices)) {}

void Submission::submit() {
  check_model();
  if (generation_.goal == Goal::reply && !format_) compile_format();
  prompts_ = make_prompts(generation_, *lease_);
  if (generation_.goal != Goal::count) check_memory();
  next_events_.resize(prompts_.size() * generation_.replies);
  if (generation_.goal == Goal::reply) {
    submit_replies();
  } else {
    for (uint32_t choice = 0; choice < prompts_.size(); ++choice) submit_prefill_only(choice);
  }
  generation_.inputs.clear();  // Here, so that the event loop need not free a long history.
}

void Submission::check_model() const {
  const uint64_t size = lease_->model().info.embedding_size;
  const bool reranks = lease_->model().info.is_reranker;
  if ((generation_.goal == Goal::relevance) != reranks) {
    reject("model", "{} is {}", lease_->id(),
           reranks ? "a reranker, which serves only /v1/rerank"
                   : "not a reranker: its files name no classifier or LogitScore module");
  }
  if ((generation_.goal == Goal::embedding) != (size > 0)) {
    reject("model", "{} is {}", lease_->id(),
           size > 0 ? "an embedding model, which serves only /v1/embeddings"
                    : "not an embedding model: its files name no pooling");
  }
  if (generation_.dimensions > size) {
    reject("dimensions", "dimensions must be at most the model's {}", size);
  }
}

/// libtenon is given one choice at a time, so it could not tell that all of them would never fit.
void Submission::check_memory() {
  const uint64_t vocabulary = generation_.goal == Goal::reply ? lease_->model().info.vocabulary : 0;
  const uint64_t held = inputs_.bytes();
  uint64_t bytes = held;
  for (const Prompt& prompt : prompts_) {
    bytes += generation_.replies * sequence_bytes(prompt.tokens.size(), vocabulary);
  }
  inputs_.resize(bytes);
  inputs_.resize(held);
}

void Submission::compile_format() {
  check_model();
  const ServedModel& model = lease_->model();
  const auto* chat = std::get_if<Chat>(&generation_.inputs.front());
  if (chat != nullptr ? !model.chat : generation_.continuation.json_schema.empty()) return;
  if (!model.tokenizer) model.reject_text("response_format");
  api::ReplyOptions given = chat != nullptr ? chat->reply : generation_.continuation;
  given.reasoning = chat == nullptr || chat->thinking != false;
  format_ = model.model.reply_format(given);
}

/// For the goals that generate nothing.
void Submission::submit_prefill_only(uint32_t choice) {
  const ServedModel& model = lease_->model();
  const std::vector<api::Token>& prompt = prompts_[choice].tokens;
  api::Callbacks listener = callbacks(choice, prompt.size());
  const auto deliver = [=, this](std::vector<float> values) {
    return add({Notice::Kind::token,
                {.choice = choice,
                 .values = std::move(values),
                 .cut_tokens = prompts_[choice].cut_tokens}});
  };
  if (generation_.goal == Goal::count) {
    listener.on_start();
    listener.on_finish({.reason = TENON_FINISH_LENGTH}, nullptr);
  } else if (generation_.goal != Goal::labels) {
    listener.on_embedding = [=](std::span<const float> vector) {
      return deliver({vector.begin(), vector.end()});
    };
    requests_.push_back(model.model.embed_prepared(
        {.ids = prompt,
         .unpooled_tokens = prompts_[choice].unpooled_tokens,
         .second_text = prompts_[choice].second_text},
        std::move(listener), lease_->adapter(), owner_of(prompts_[choice])));
  } else {
    const auto& question = std::get<Question>(generation_.inputs[choice]);
    listener.on_logits = [=, labels = model.labels().first(question.candidates.size()),
                          temperature = question.temperature(lease_->decision_settings())](
                             uint32_t /*position*/, std::span<const float> logits) {
      std::vector<float> scaled;
      scaled.reserve(labels.size());
      for (const api::Token label : labels)
        scaled.push_back(static_cast<float>(logits[label] / temperature));
      return deliver(std::move(scaled));
    };
    requests_.push_back(generate(model, prompts_[choice],
                                 {.prompt_only = true,
                                  .adapter = lease_->adapter(),
                                  .last_logits = true,
                                  .owner = owner_of(prompts_[choice])},
                                 std::move(listener)));
  }
}

void Submission::submit_replies() {
  const ServedModel& model = lease_->model();
  api::GenerateOptions given = options();
  check_logit_bias(generation_.sampling, model);
  std::vector<tenon_logit_bias> biases;
  tenon_sampling& sampling =
      given.sampling.emplace(overridden(model.model.sampling(), generation_.sampling, biases));
  for (uint32_t choice = 0; choice < next_events_.size(); ++choice) {
    const size_t input = choice / generation_.replies;
    const Prompt& prompt = prompts_[input];
    given.owner = owner_of(prompt);
    given.continue_text = !std::holds_alternative<Chat>(generation_.inputs[input]);
    // With a seed, a prompt gets the replies that it would get alone. Without one, equal prompts
    // must not get equal replies.
    sampling.choice = generation_.sampling.seed ? choice % generation_.replies : choice;
    requests_.push_back(generate(model, prompt, given, callbacks(choice, prompt.tokens.size())));
  }
}

api::Owner Submission::owner_of(const Prompt& prompt) const {
  api::Owner owner = owner_;
  owner.shared_tokens = prompt.shared_tokens;
  return owner;
}

api::GenerateOptions Submission::options() const {
  const ServedModel& model = lease_->model();
  if (!model.tokenizer && !generation_.stop_strings.empty()) model.reject_text("stop");
  return {.max_tokens = generation_.max_tokens.value_or(0),
          .stop_strings = generation_.stop_strings,
          .ignore_end = generation_.ignore_end,
          .prompt_logprobs = generation_.echo && generation_.top_logprobs.has_value(),
          .prompt_only = generation_.max_tokens == uint64_t{0},
          .top_logprobs = generation_.top_logprobs.value_or(0),
          .adapter = lease_->adapter(),
          .format = format_ ? format_->get() : nullptr,
          .end_logprobs = generation_.top_logprobs.has_value()};
}

api::Callbacks Submission::callbacks(uint32_t choice, size_t prompt_size) {
  using enum Notice::Kind;
  api::Callbacks callbacks;
  callbacks.on_start = [=, this] { return add({started, {choice}}); };
  callbacks.on_token = [=, this](api::Token id, std::string_view text) {
    Event& next = next_events_[choice];
    // Text that was held back comes after the end token's scores, which are not its own.
    Event event = id != TENON_NO_TOKEN ? std::exchange(next, {})
                                       : Event{.parts = std::exchange(next.parts, {})};
    event.choice = choice;
    event.token = id;
    event.text = text;
    return add({token, std::move(event)});
  };
  if (format_) {
    callbacks.on_part = [=, this](tenon_part_kind kind, std::string_view text) {
      next_events_[choice].parts.push_back({kind, std::string(text)});
      return true;
    };
  }
  callbacks.on_finish = [=, this](const api::Result& result, const api::Error* error) {
    if (Event& last = next_events_[choice]; last.scores && result.reason != TENON_FINISH_FAILED) {
      last.choice = choice;
      last.is_end_token = true;
      add({token, std::move(last)});
    }
    Notice notice{.kind = finished, .event = {choice}, .result = result};
    if (error != nullptr) notice.error = to_api_error(std::make_exception_ptr(*error));
    // The server itself cancels only by letting go of a request, and then hears nothing of it. So
    // one of these callbacks has failed to allocate.
    if (result.reason == TENON_FINISH_CANCELLED) {
      notice.error.emplace(429, "out_of_memory", "there was no memory for a part of the reply");
    }
    add(std::move(notice));
  };
  if (!generation_.top_logprobs) return callbacks;

  callbacks.on_logprobs = [=, this](const tenon_logprobs& given) {
    Scores scores{given.chosen.logprob, {given.top, given.top + given.top_count}};
    if (given.position < prompt_size) {
      return add({prompt_scored, {.choice = choice, .scores = std::move(scores)}, given.position});
    }
    next_events_[choice].token = given.chosen.token;
    next_events_[choice].scores = std::move(scores);
    return true;
  };
  return callbacks;
}

std::string Submission::unenforced() const {
  std::string keywords(format_ ? format_->unenforced() : "");
  if (generation_.has_unenforced_grammar) keywords += keywords.empty() ? "grammar" : ", grammar";
  return keywords;
}

bool Submission::add(Notice notice) {
  std::unique_lock lock(mutex_);
  const bool is_first = notices_.empty();
  notices_.push_back(std::move(notice));
  lock.unlock();
  if (is_first) on_notices_();
  return true;
}

std::vector<Notice> Submission::take_notices() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(notices_, {});
}

}  // namespace tenon::server
