#include "host/server/jobs/job.hpp"

#include <algorithm>

#include "host/server/jobs/services.hpp"

namespace tenon::server {
namespace {

/// Each choice that waits has its own copy of the prompt, the stop strings and the biases, so the
/// queue would not bound the memory if it counted only requests.
constexpr size_t choices_per_place = 8;

Finish finish_of(const api::Result& result) {
  if (result.reason == TENON_FINISH_STOP_STRING) return Finish::stop_string;
  if (result.reason != TENON_FINISH_END_TOKEN) return Finish::length;
  return result.tool_calls > 0 ? Finish::tool_calls : Finish::end_token;
}

}  // namespace

size_t Jobs::queue_depth(const Job* except) const {
  size_t depth = 0;
  for (const Job* job : jobs_) depth += job != except ? job->places() : 0;
  return depth;
}

void Jobs::fail_all(const ApiError& error) {
  while (!jobs_.empty()) (*jobs_.begin())->fail(error);
}

Job::Job(Services& services, Workers& workers, Task on_change)
    : services_(services),
      workers_(workers),
      on_change_(std::move(on_change)),
      deadline_(services.loop) {
  check_room();
  if (const Seconds limit = services.settings.request_timeout; limit > Seconds{}) {
    deadline_.set(limit, [this, limit] {
      fail({408, "timeout", fmt::format("the request took over {} seconds", limit.count())});
    });
  }
  services.jobs.jobs_.insert(this);
}

Job::~Job() { end(); }

size_t Job::places() const { return (unstarted_ + choices_per_place - 1) / choices_per_place; }

/// One free place is enough for any job, or a large one might never get in.
void Job::check_room() const {
  const size_t limit = services_.settings.max_queued_requests;
  if (services_.jobs.queue_depth(this) < limit) return;
  throw ApiError(429, "queue_full",
                 fmt::format("all {} places in the queue are taken; try again shortly", limit));
}

void Job::start(Generation generation) {
  if (is_over_) return;
  generation_ = std::move(generation);
  unstarted_ = generation_.inputs.size() * generation_.replies;
  const auto on_answer = [this](const std::exception_ptr& failure) {
    if (!failure) return submit();
    fail({503, "model_load_failed",
          fmt::format("{} could not be loaded: {}", model_, to_api_error(failure).message)});
  };
  try {
    if (places() > 1) check_room();
    if (generation_.goal == Goal::labels && generation_.model.empty()) {
      generation_.model = services_.models.decider();
    }
    lease_ = std::make_unique<Lease>(services_.models, generation_.model, on_answer);
    model_ = lease_->id();
  } catch (const ApiError& error) {
    fail(error);
  }
}

void Job::submit() {
  const Task collect_soon = [&loop = services_.loop,
                             task = Task(lifetime_.guard([this] { collect(); }))] {
    loop.post(task);
  };
  submission_ =
      std::make_shared<Submission>(std::move(generation_), std::move(lease_), collect_soon);
  workers_.run(lifetime_.guard([submission = submission_] { submission->submit(); }),
               lifetime_.guard([this](const std::exception_ptr& failure) {
                 failure ? fail(to_api_error(failure)) : accept();
               }));
}

void Job::accept() {
  replies_ = submission_->generation().replies;
  for (const Prompt& prompt : submission_->prompts()) {
    choices_.insert(choices_.end(), replies_,
                    {.prompt_tokens = static_cast<uint32_t>(prompt.tokens.size())});
  }
  acceptance_ = {model_, static_cast<uint32_t>(choices_.size()),
                 submission_->lease().model().tokenizer, usage().prompt_tokens,
                 submission_->unenforced()};
  collect();
}

void Job::collect() {
  if (!acceptance_) return;  // The engine was quicker than the worker.
  for (Notice& notice : submission_->take_notices()) {
    if (notice.error) return fail(*notice.error);
    switch (notice.kind) {
      case Notice::Kind::started: on_started(notice.event.choice); break;
      case Notice::Kind::prompt_scored: echo(std::move(notice.event), notice.position); break;
      case Notice::Kind::token: on_token(notice); break;
      case Notice::Kind::finished: on_finished(notice); break;
    }
  }
  if (finished_ == choices_.size()) end();
  on_change_();
}

void Job::echo(Event event, size_t position) {
  const Prompt& prompt = submission_->prompts()[event.choice / replies_];
  event.token = prompt.tokens[position];
  event.text = prompt.echo[position];
  event.echoed = true;
  events_.push_back(std::move(event));
}

void Job::on_started(uint32_t choice) {
  --unstarted_;
  const Generation& generation = submission_->generation();
  if (!generation.echo) return;
  if (generation.top_logprobs) return echo({choice}, 0);  // The others follow with their scores.
  Event whole{.choice = choice, .echoed = true};
  for (const std::string& piece : submission_->prompts()[choice / replies_].echo) {
    whole.text += piece;
  }
  events_.push_back(std::move(whole));
}

void Job::on_token(Notice& notice) {
  if (notice.event.token != TENON_NO_TOKEN) {
    Choice& choice = choices_[notice.event.choice];
    if (choice.generated_tokens++ == 0) choice.first_token = notice.time;
    choice.last_token = notice.time;
    if (!std::exchange(has_token_, true)) {
      services_.metrics.observe_first_token(submission_->lease().model_id(),
                                            notice.time - arrival_);
    }
  }
  events_.push_back(std::move(notice.event));
}

void Job::on_finished(const Notice& notice) {
  Choice& choice = choices_[notice.event.choice];
  if (const Seconds time = choice.last_token - choice.first_token; time > Seconds{}) {
    services_.metrics.observe_decode_rate(submission_->lease().model_id(),
                                          (choice.generated_tokens - 1) / time.count());
  }
  choice.cached_tokens = notice.result.cached_tokens;
  choice.generated_tokens = notice.result.generated_tokens;
  choice.reasoning_tokens = notice.result.reasoning_tokens;
  ++finished_;
  Event last{.choice = notice.event.choice, .finish = finish_of(notice.result)};
  if (last.finish == Finish::stop_string) {
    last.stop_string = submission_->generation().stop_strings[notice.result.stop_string];
  }
  last.fills_context =
      last.finish == Finish::length &&
      submission_->generation().max_tokens != uint64_t{choice.generated_tokens} &&
      choice.prompt_tokens + choice.generated_tokens >= submission_->lease().model().info.context;
  events_.push_back(std::move(last));
}

/// A prompt counts once, and as cached only so far as none of its replies computed it.
Usage Job::usage() const {
  Usage usage;
  for (size_t first = 0; first < choices_.size(); first += replies_) {
    const std::span<const Choice> replies = std::span(choices_).subspan(first, replies_);
    usage.prompt_tokens += replies.front().prompt_tokens;
    usage.cached_tokens += std::ranges::min(replies, {}, &Choice::cached_tokens).cached_tokens;
    for (const Choice& reply : replies) {
      usage.generated_tokens += reply.generated_tokens;
      usage.reasoning_tokens += reply.reasoning_tokens;
    }
  }
  return usage;
}

void Job::fail(const ApiError& error) {
  if (is_over_) return;
  error_ = error;
  end();
  on_change_();
}

/// Lets go of the model at once, however long the client then takes to read.
void Job::end() {
  is_over_ = true;
  services_.jobs.jobs_.erase(this);
  lifetime_.renew();
  deadline_.clear();
  lease_.reset();
  submission_.reset();
}

}  // namespace tenon::server
