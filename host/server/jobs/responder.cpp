#include "host/server/jobs/responder.hpp"

#include <utility>

#include "host/server/base/json.hpp"
#include "host/server/jobs/services.hpp"

namespace tenon::server {
namespace {

/// A backlog stays as events, which are compact, and is written a little at a time.
constexpr size_t slice_bytes = 32 << 10;

/// Proxies refuse a response whose header is over a few KiB, so a long list is cut.
std::string list_for_header(const std::set<std::string>& names) {
  constexpr size_t max_bytes = 2048;
  std::string list;
  for (const std::string& name : names) {
    if (!list.empty()) list += ", ";
    if (list.size() + name.size() > max_bytes) return list + "...";
    list += name;
  }
  return list;
}

/// Logs each name once in the server's life. Clients choose the names, so their number is bounded.
void log_ignored(Services& services, const std::set<std::string>& names) {
  constexpr size_t max_names = 4096;
  for (const std::string& name : names) {
    if (services.logged_fields.size() < max_names && services.logged_fields.insert(name).second) {
      services.log.write(LogLevel::warning, "ignored_field", {{"field", name}});
    }
  }
}

Head stream_head() {
  return {.content_type = "text/event-stream",
          .headers = {{"X-Accel-Buffering", "no"}}};  // Or nginx would hold the events back.
}

}  // namespace

Responder::Responder(Services& services, size_t client, ReadCall read,
                     const std::shared_ptr<const Body>& body, Callback wake)
    : services_(services),
      wake_(std::move(wake)),
      job_(services, client, wake_),
      heartbeat_(services.loop) {
  const auto call = std::make_shared<Call>();
  const Cost cost = cost_of_reading(body->text().size());
  // The body of a client that has left is freed at once, though its task still waits.
  const auto read_body = [=, &runtime = services.runtime, weak = std::weak_ptr(body)] {
    const auto held = weak.lock();
    if (!held) return;
    // This goes first, so that a body which can never be served is not told to try again.
    check_body_outline(held->text());
    const Charge scratch(runtime, Charge::For::request, cost.scratch_bytes);
    *call = read(held->text());
  };
  services.workers.run(lifetime_.guard(read_body),
                       lifetime_.guard([=, this](const std::exception_ptr& failure) {
                         if (failure) return job_.fail(to_api_error(failure));
                         call_ = call;
                         log_ignored(services_, call->ignored);
                         if (call->stream) expect_output();
                         job_.start(std::move(call->generation), call->cost);
                       }),
                       {client, cost.work});
}

Output Responder::poll() {
  if (!call_ || !call_->stream) return poll_whole();
  return poll_stream();
}

Output Responder::poll_whole() {
  if (job_.error()) throw ApiError(*job_.error());
  if (failure_) throw to_api_error(failure_);
  if (whole_) return whole(with_warnings({.content_type = json_type}), std::move(*whole_));
  if (!job_.is_over() || std::exchange(is_writing_, true)) return {};

  // With logprobs it can run to many megabytes.
  const auto text = std::make_shared<std::string>();
  const std::shared_ptr<Backlog> backlog = job_.backlog();
  const WorkLabel label{job_.client(), work_of_writing(backlog->bytes())};
  services_.workers.run(
      lifetime_.guard([=, call = call_, acceptance = *job_.acceptance(), usage = job_.usage()] {
        *text = call->writer->whole(acceptance, backlog->events(), usage);
        backlog->clear(text->capacity());
      }),
      lifetime_.guard([=, this](const std::exception_ptr& failure) {
        failure_ = failure;
        whole_ = std::move(*text);
        wake_();
      }),
      label);
  return {};
}

/// The head waits until the model has accepted the prompt, so that a bad request gets its status.
/// Only a long silence, while a model loads, is worse than losing that.
Output Responder::poll_stream() {
  Output output;
  if (!has_head_) {
    const std::optional<ApiError>& error = job_.error();
    if (error && (!job_.acceptance() || error->status == 429)) throw ApiError(*error);
    if (!job_.acceptance() && !was_silent_) return {};
    output.head = with_warnings(stream_head());
    has_head_ = true;
  }
  output.body = take_events();
  if (job_.is_over() && job_.backlog()->events().empty()) {
    ReplyWriter& writer = *call_->writer;
    output.body += job_.error() ? writer.fail(*job_.error()) : writer.close(job_.usage());
    output.last = true;
  }
  if (output.body.empty() && was_silent_) output.body = call_->writer->keep_alive(job_.model());
  if (!output.body.empty()) expect_output();
  return output;
}

Head Responder::with_warnings(Head head) const {
  if (const auto& acceptance = job_.acceptance(); acceptance && !acceptance->unenforced.empty()) {
    head.headers.emplace_back("X-Unenforced-Keywords", acceptance->unenforced);
  }
  if (!call_->ignored.empty()) {
    head.headers.emplace_back("X-Ignored-Fields", list_for_header(call_->ignored));
  }
  return head;
}

std::string Responder::take_events() {
  if (!job_.acceptance()) return {};
  std::string text = std::exchange(is_open_, true) ? "" : call_->writer->open(*job_.acceptance());
  for (Backlog& backlog = *job_.backlog();
       !backlog.events().empty() && text.size() < slice_bytes;) {
    text += call_->writer->write(backlog.events().front());
    backlog.pop();
  }
  return text;
}

void Responder::expect_output() {
  was_silent_ = false;
  heartbeat_.set(services_.settings.heartbeat, [this] {
    was_silent_ = true;
    wake_();
  });
}

}  // namespace tenon::server
