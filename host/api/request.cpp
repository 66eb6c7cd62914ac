#include "host/api/request.hpp"

#include <functional>
#include <utility>
#include <vector>

#include "core/engine/tasks/capture.hpp"
#include "core/graph/ports.hpp"

using namespace tenon;
using namespace tenon::library;

void tenon_request::submit(const std::shared_ptr<LoadedModel>& model, Request request,
                           RequestTasks tasks, std::optional<Reply> reply,
                           const tenon_callbacks& callbacks, tenon_request*& handle) {
  const auto self = std::make_shared<tenon_request>(std::move(reply), callbacks);
  request.tasks = self->connect(std::move(tasks));
  request.on_finish = [self](const Outcome& outcome) { self->on_finish(outcome); };
  if (callbacks.on_start != nullptr) {
    request.on_start = [self] { self->gate_.pass(self->callbacks_.on_start, self.get()); };
  }
  self->self_ = self;
  self->model_ = model;
  handle = self.get();
  try {
    self->attach(model->engine().submit(std::move(request)));
  } catch (...) {
    handle = nullptr;
    self->self_.reset();
    throw;
  }
}

tenon_request::tenon_request(std::optional<Reply> reply, const tenon_callbacks& callbacks)
    : callbacks_(callbacks),
      gate_(callbacks.user, callbacks.release_user),
      reply_(std::move(reply)) {}

/// The tasks need no share of their own: the engine frees them before it frees `on_finish`.
std::vector<std::unique_ptr<Task>> tenon_request::connect(RequestTasks tasks) {
  LogprobOptions logprobs{tasks.top_logprobs};
  if (callbacks_.on_logprobs != nullptr) {
    logprobs.on_logprobs = std::bind_front(&tenon_request::on_logprobs, this);
  }
  std::vector<std::unique_ptr<Task>> made;
  if (tasks.scores_prompt) made.push_back(make_score_task(logprobs));
  if (tasks.embed) {
    tasks.embed->on_vector = [this](std::span<const float> vector) {
      gate_.pass(callbacks_.on_embedding, this, vector.data(), vector.size());
    };
    made.push_back(make_embed_task(std::move(*tasks.embed)));
  } else if (callbacks_.on_logits != nullptr) {
    made.push_back(make_capture_task({std::string(ports::logits), tasks.last_logits_only,
                                      std::bind_front(&tenon_request::on_logits, this)}));
  }
  if (tasks.generate) {
    tasks.generate->logprobs = logprobs;
    tasks.generate->on_token = std::bind_front(&tenon_request::on_token, this);
    made.push_back(make_generate_task(std::move(*tasks.generate)));
  }
  return made;
}

/// A callback may have cancelled the request already.
void tenon_request::attach(const std::shared_ptr<Sequence>& sequence) {
  const std::lock_guard lock(mutex_);
  sequence_ = sequence;
  if (cancelled_) sequence->cancel();
}

void tenon_request::cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  if (const auto sequence = sequence_.lock()) sequence->cancel();
}

void tenon_request::wait(std::optional<std::chrono::milliseconds> timeout, tenon_result& result) {
  if (!gate_.wait(timeout)) return;
  const std::lock_guard lock(mutex_);
  const size_t size = result.size;
  result = result_;
  result.size = size;
  if (failure_) std::rethrow_exception(failure_);
}

void tenon_request::release() {
  const std::shared_ptr<tenon_request> self = std::move(self_);
  const std::shared_ptr<LoadedModel> model = std::move(model_);
  // Closed first, so that the application is not told of a cancellation that it did not ask for.
  gate_.close();
  cancel();
  gate_.close_and_drain();
}

bool tenon_request::on_token(TokenId token) {
  emit(token, reply_ ? reply_->push(token) : std::vector<ReplyPart>());
  return !cancelled_ && !met_stop_string();
}

bool tenon_request::on_logits(uint32_t position, std::span<const float> logits) {
  gate_.pass(callbacks_.on_logits, this, position, logits.data(), logits.size());
  return !cancelled_;
}

void tenon_request::on_logprobs(const Logprobs& logprobs) {
  std::vector<tenon_logprob> top;
  top.reserve(logprobs.top.size());
  for (const auto& [token, logprob] : logprobs.top) top.push_back({token, logprob});
  const tenon_logprobs exported{.size = sizeof(tenon_logprobs),
                                .position = logprobs.position,
                                .chosen = {logprobs.chosen.token, logprobs.chosen.logprob},
                                .top = top.data(),
                                .top_count = top.size()};
  gate_.pass(callbacks_.on_logprobs, this, &exported);
}

void tenon_request::on_finish(const Outcome& outcome) {
  std::exception_ptr failure;
  tenon_error* error = nullptr;
  try {
    flush_text(outcome.reason == FinishReason::end_token);
    if (outcome.error) throw Error(*outcome.error);
  } catch (...) {
    failure = std::current_exception();
    error = capture_error();
  }
  tenon_result result = export_result(outcome);
  if (failure) result.reason = TENON_FINISH_FAILED;
  {
    const std::lock_guard lock(mutex_);
    result_ = result;
    failure_ = std::move(failure);
  }
  gate_.pass(callbacks_.on_finish, this, &result, error);
  tenon_error_release(error);
  gate_.close();
}

void tenon_request::emit(TokenId token, std::span<const ReplyPart> parts) {
  std::string text;
  for (const ReplyPart& part : parts) {
    gate_.pass(callbacks_.on_part, this, static_cast<tenon_part_kind>(part.kind), part.text.data(),
               part.text.size());
    if (part.kind == ReplyPart::Kind::text) text += part.text;
  }
  gate_.pass(callbacks_.on_token, this, token, text.data(), text.size());
}

void tenon_request::flush_text(bool has_ended) {
  if (!reply_) return;
  if (const std::vector<ReplyPart> rest = reply_->finish(has_ended); !rest.empty())
    emit(TENON_NO_TOKEN, rest);
}

tenon_result tenon_request::export_result(const Outcome& outcome) const {
  const ReplyReader* reader = reply_ ? reply_->reader() : nullptr;
  return {.size = sizeof(tenon_result),
          .reason = export_reason(outcome.reason),
          .prompt_tokens = outcome.prompt_tokens,
          .cached_tokens = outcome.cached_tokens,
          .generated_tokens = outcome.generated_tokens,
          .reasoning_tokens = reader != nullptr ? reader->reasoning_tokens() : 0,
          .tool_calls = reader != nullptr ? reader->calls() : 0,
          .stop_string = reply_ && !reply_->met_model_stop()
                             ? static_cast<uint32_t>(reply_->stream().stop_index())
                             : 0,
          .drafted_tokens = outcome.drafted_tokens,
          .accepted_tokens = outcome.accepted_tokens};
}

tenon_finish_reason tenon_request::export_reason(FinishReason reason) const {
  if (reply_ && reply_->met_model_stop()) {
    return reply_->is_cut_short() ? TENON_FINISH_LENGTH : TENON_FINISH_END_TOKEN;
  }
  if (met_stop_string()) return reply_->is_json() ? TENON_FINISH_LENGTH : TENON_FINISH_STOP_STRING;
  switch (reason) {
    case FinishReason::end_token:
      return reply_ && reply_->is_cut_short() ? TENON_FINISH_LENGTH : TENON_FINISH_END_TOKEN;
    case FinishReason::length: return TENON_FINISH_LENGTH;
    case FinishReason::stopped:
    case FinishReason::cancelled: return TENON_FINISH_CANCELLED;
    case FinishReason::failed: break;
  }
  return TENON_FINISH_FAILED;
}

void tenon_request_cancel(tenon_request* request) {
  if (is_usable(request)) request->cancel();
}

tenon_error* tenon_request_wait(tenon_request* request, int32_t timeout_ms, tenon_result* result) {
  return guarded([&] {
    tenon_result unwanted{};
    tenon_result& out = result != nullptr ? blank_struct(result, "result") : unwanted;
    refuse_inside_callback("tenon_request_wait");
    if (timeout_ms < TENON_WAIT_FOREVER) {
      fail(ErrorKind::invalid_argument, "timeout_ms is {}, but must be -1 or more", timeout_ms);
    }
    std::optional<std::chrono::milliseconds> timeout;
    if (timeout_ms != TENON_WAIT_FOREVER) timeout.emplace(timeout_ms);
    required(request, "request").wait(timeout, out);
  });
}

void tenon_request_release(tenon_request* request) {
  if (is_usable(request)) request->release();
}
