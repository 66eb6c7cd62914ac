#include "host/server/jobs/job.hpp"

#include <algorithm>

#include "host/server/base/hide_paths.hpp"
#include "host/server/jobs/services.hpp"

namespace tenon::server {
namespace {

/// A job takes a place in the queue for this many choices that wait, up to its share of the queue.
constexpr size_t choices_per_place = 8;
constexpr size_t shares_of_queue = 16;

constexpr Seconds default_stall_timeout{300};

/// A dynamic threshold, as in a switch's shared buffer: a group of jobs may hold three times the
/// places that it leaves free. So one group alone stops at three quarters of the queue, and several
/// still leave room for a newcomer.
bool is_within_share(size_t held, size_t wanted, size_t free) {
  return held == 0 || (wanted < free && held + wanted <= 3 * (free - wanted));
}

[[noreturn]] void refuse_place(const std::string& why) {
  throw ApiError(429, "queue_full", why + "; try again shortly");
}

Finish finish_of(const api::Result& result) {
  if (result.reason == TENON_FINISH_STOP_STRING) return Finish::stop_string;
  if (result.reason != TENON_FINISH_END_TOKEN) return Finish::length;
  return result.tool_calls > 0 ? Finish::tool_calls : Finish::end_token;
}

}  // namespace

size_t Jobs::queue_slots(const std::function<bool(const Job&)>& counts) const {
  size_t places = 0;
  for (const Job* job : jobs_) places += counts(*job) ? job->queue_slots() : 0;
  return places;
}

void Jobs::fail_all(const ApiError& error) {
  while (!jobs_.empty()) (*jobs_.begin())->fail(error);
}

Job::Job(Services& services, size_t client, Callback on_change)
    : services_(services),
      client_(client),
      on_change_(std::move(on_change)),
      deadline_(services.loop),
      watchdog_(services.loop),
      inputs_(services.runtime, Charge::For::request),
      backlog_(std::make_shared<Backlog>(services.runtime)) {
  check_room();
  start_clocks();
  services.jobs.jobs_.insert(this);
}

Job::~Job() { end(); }

size_t Job::queue_slots() const {
  const size_t share =
      std::max<size_t>(services_.settings.max_queued_requests / shares_of_queue, 1);
  return std::min((unstarted_ + choices_per_place - 1) / choices_per_place, share);
}

/// Called on arrival, and again once the job's size and model are known.
void Job::check_room() const {
  const auto held_by = [this](const auto& belongs) {
    return services_.jobs.queue_slots([&](const Job& job) { return &job != this && belongs(job); });
  };
  const size_t limit = services_.settings.max_queued_requests;
  const size_t depth = held_by([](const Job&) { return true; });
  const bool grows = slot_ == nullptr || queue_slots() > 1;
  if (grows && depth >= limit) {
    refuse_place(fmt::format("all {} places in the queue are taken", limit));
  }
  const auto check_share = [&](std::string_view group, const auto& belongs) {
    if (is_within_share(held_by(belongs), queue_slots(), limit - std::min(depth, limit))) return;
    refuse_place(fmt::format("requests {} have their share of the queue", group));
  };
  if (grows && services_.settings.api_keys.size() > 1) {
    check_share("with this API key", [this](const Job& job) { return job.client_ == client_; });
  }
  if (slot_ != nullptr && services_.models.slots().size() > 1) {
    check_share("for this model", [this](const Job& job) { return job.slot_ == slot_; });
  }
  if (queue_slots() > 1) {
    check_share("with many inputs or replies",
                [](const Job& job) { return job.queue_slots() > 1; });
  }
}

void Job::start_clocks() {
  const ServerSettings& settings = services_.settings;
  if (const Seconds limit = settings.request_timeout.value_or(Seconds{}); limit > Seconds{}) {
    deadline_.set(limit, [this, limit] {
      ApiError error(
          408, "timeout",
          fmt::format("the request took over {} seconds, the server's --request-timeout; "
                      "do not retry it unchanged",
                      limit.count()));
      error.is_final = true;
      fail(error);
    });
  }
  // An explicit request timeout disables the default stall timeout.
  const Seconds limit =
      settings.stall_timeout.value_or(settings.request_timeout ? Seconds{} : default_stall_timeout);
  if (limit <= Seconds{}) return;
  const Callback on_stall = [this, limit] {
    fail({408, "timeout",
          fmt::format("the request made no progress for {} seconds, the server's --stall-timeout",
                      limit.count())});
  };
  watchdog_.start(limit, [this] { return progress(); }, on_stall);
}

/// A number that changes while the job advances. A prefill sends no notices, so the engine's steps
/// count while a choice runs. They do not while all its choices only wait behind other jobs.
uint64_t Job::progress() const {
  if (lease_) return slot_->load_progress;
  const bool is_running = acceptance_ && unstarted_ + finished_ < choices_.size();
  return notices_ + (is_running ? submission_->lease().model().model.stats().steps : 0);
}

void Job::start(Generation generation, const GenerationCost& cost) {
  if (is_over_) return;
  generation_ = std::move(generation);
  cost_ = cost;
  unstarted_ = generation_.inputs.size() * generation_.replies;
  try {
    if (generation_.goal == Goal::labels && generation_.model.empty()) {
      generation_.model = services_.models.decider();
    }
    slot_ = &services_.models.find(generation_.model);
    check_room();
    inputs_.resize(cost.held_bytes);
    lease_ = std::make_unique<Lease>(services_.models, generation_.model,
                                     [this](const auto& failure) { on_model(failure); });
    model_ = lease_->id();
  } catch (const ApiError& error) {
    fail(error);
  }
}

void Job::on_model(const std::exception_ptr& failure) {
  if (!failure) return submit();
  const std::string cause = to_api_error(failure).for_log();
  ApiError error(503, "model_load_failed",
                 fmt::format("{} could not be loaded: {}", model_, hide_paths(cause)));
  error.cause = cause;
  fail(error);
}

void Job::submit() {
  const Callback collect_soon = [&loop = services_.loop,
                                 task = Callback(lifetime_.guard([this] { collect(); }))] {
    loop.post(task);
  };
  api::Owner owner{.job = services_.jobs.next_number_++,
                   .cache_scope = services_.keys.cache_scope(client_, generation_.cache_salt),
                   .end_user = generation_.end_user};
  submission_ = std::make_shared<Submission>(std::move(generation_), std::move(inputs_),
                                             std::move(owner), std::move(lease_), collect_soon);
  if (cost_.format.work == 0) return tokenize();
  services_.workers.compile(
      lifetime_.guard(with_scratch(services_.runtime, cost_.format.scratch_bytes,
                                   [submission = submission_] { submission->compile_format(); })),
      lifetime_.guard([this](const std::exception_ptr& failure) {
        failure ? fail(to_api_error(failure)) : tokenize();
      }),
      {client_, cost_.format.work});
}

void Job::tokenize() {
  services_.workers.run(
      lifetime_.guard(with_scratch(services_.runtime, cost_.prompts.scratch_bytes,
                                   [submission = submission_] { submission->submit(); })),
      lifetime_.guard([this](const std::exception_ptr& failure) {
        failure ? fail(to_api_error(failure)) : accept();
      }),
      {client_, cost_.prompts.work}, cost_.media);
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
  try {
    for (Notice& notice : submission_->take_notices()) {
      if (notice.error) return fail(*notice.error);
      handle(notice);
    }
  } catch (...) {  // The backlog has no room. Its memory is freed at once, for the other jobs.
    backlog_->clear();
    return fail(to_api_error(std::current_exception()));
  }
  if (finished_ == choices_.size()) end();
  on_change_();
}

void Job::handle(Notice& notice) {
  ++notices_;
  switch (notice.kind) {
    case Notice::Kind::started: return on_started(notice.event.choice);
    case Notice::Kind::prompt_scored: return echo(std::move(notice.event), notice.position);
    case Notice::Kind::token: return on_token(notice);
    case Notice::Kind::finished: return on_finished(notice);
  }
}

void Job::echo(Event event, size_t position) {
  const Prompt& prompt = submission_->prompts()[event.choice / replies_];
  event.token = prompt.tokens[position];
  event.text = prompt.echo[position];
  event.echoed = true;
  backlog_->push(std::move(event));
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
  backlog_->push(std::move(whole));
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
  backlog_->push(std::move(notice.event));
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
  backlog_->push(std::move(last));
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
  watchdog_.stop();
  lease_.reset();
  submission_.reset();
}

}  // namespace tenon::server
