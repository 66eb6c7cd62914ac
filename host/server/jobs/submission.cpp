#include "host/server/jobs/submission.hpp"

#include <utility>

namespace tenon::server {
namespace {

tenon_sampling sampling_for(const SamplingOverrides& given, const ServedModel& model) {
  for (const tenon_logit_bias& bias : given.logit_bias) {
    if (std::cmp_less(bias.token, model.info.vocabulary)) continue;
    reject("logit_bias", "logit_bias has token {}, outside the vocabulary of {}", bias.token,
           model.info.vocabulary);
  }
  return given.applied_to(model.model.sampling());
}

}  // namespace

Submission::Submission(Generation generation, std::unique_ptr<Lease> lease, Task on_notices)
    : generation_(std::move(generation)),
      lease_(std::move(lease)),
      on_notices_(std::move(on_notices)) {}

void Submission::submit() {
  const ServedModel& model = lease_->model();
  api::GenerateOptions given = options();
  prompts_ = make_prompts(generation_, model);
  next_scores_.resize(prompts_.size() * generation_.replies);
  for (uint32_t choice = 0; choice < next_scores_.size(); ++choice) {
    const size_t input = choice / generation_.replies;
    const std::vector<api::Token>& prompt = prompts_[input].tokens;
    given.continue_text = !std::holds_alternative<Chat>(generation_.inputs[input]);
    // With a seed, a prompt gets the replies that it would get alone. Without one, equal prompts
    // must not get equal replies.
    given.sampling->choice = generation_.sampling.seed ? choice % generation_.replies : choice;
    requests_.push_back(model.model.generate(prompt, given, callbacks(choice, prompt.size())));
  }
}

api::GenerateOptions Submission::options() const {
  const ServedModel& model = lease_->model();
  if (!model.tokenizer && !generation_.stop_strings.empty()) {
    reject("stop", "this model has no tokenizer, so it cannot stop at a text");
  }
  return {.max_tokens = generation_.max_tokens.value_or(0),
          .sampling = sampling_for(generation_.sampling, model),
          .stop_strings = generation_.stop_strings,
          .ignore_end = generation_.ignore_end,
          .prompt_logprobs = generation_.echo && generation_.top_logprobs.has_value(),
          .prompt_only = generation_.max_tokens == uint64_t{0},
          .top_logprobs = generation_.top_logprobs.value_or(0),
          .adapter = lease_->adapter()};
}

api::Callbacks Submission::callbacks(uint32_t choice, size_t prompt_size) {
  using enum Notice::Kind;
  api::Callbacks callbacks;
  callbacks.on_start = [=, this] { return add({started, {choice}}); };
  callbacks.on_token = [=, this](api::Token id, std::string_view text) {
    return add({token,
                {.choice = choice,
                 .token = id,
                 .text = std::string(text),
                 .scores = std::exchange(next_scores_[choice], std::nullopt)}});
  };
  callbacks.on_finish = [=, this](const api::Result& result, const api::Error* error) {
    Notice notice{.kind = finished, .event = {choice}, .result = result};
    if (error != nullptr) notice.error = to_api_error(std::make_exception_ptr(*error));
    // The server itself cancels only by letting go of a request, and then hears nothing of it.
    if (result.reason == TENON_FINISH_CANCELLED) {
      notice.error.emplace(500, "internal_error", "a part of the reply could not be kept");
    }
    add(std::move(notice));
  };
  if (!generation_.top_logprobs) return callbacks;

  callbacks.on_logprobs = [=, this](const tenon_logprobs& given) {
    Scores scores{given.chosen.logprob, {given.top, given.top + given.top_count}};
    if (given.position < prompt_size) {
      return add({prompt_scored, {.choice = choice, .scores = std::move(scores)}, given.position});
    }
    next_scores_[choice] = std::move(scores);
    return true;
  };
  return callbacks;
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
