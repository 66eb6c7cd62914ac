// Polling is a layer over the callbacks: each of these copies its arguments into an event.

#include "host/api/event_queue.hpp"

#include <memory>
#include <tuple>
#include <utility>

#include "core/support/size_text.hpp"
#include "host/api/callbacks.hpp"
#include "host/api/event_buffer.hpp"

struct tenon_event_queue {
  std::shared_ptr<tenon::library::EventBuffer> state;
  uint64_t flags = 0;
  tenon::library::OwningProcess process;
};

namespace tenon::library {
namespace {

constexpr uint64_t default_max_bytes = uint64_t{64} << 20;

/// The `user` of one request's callbacks.
class Subscription {
 public:
  Subscription(std::shared_ptr<EventBuffer> queue, void* user)
      : queue_(std::move(queue)), user_(user) {}

  tenon_callbacks callbacks(uint64_t flags, bool has_reply_format) {
    return {.size = sizeof(tenon_callbacks),
            .user = this,
            .on_start = on_start,
            .on_logprobs = (flags & TENON_POLL_LOGPROBS) != 0 ? on_logprobs : nullptr,
            .on_part = has_reply_format ? on_part : nullptr,
            .on_token = on_token,
            .on_logits = (flags & TENON_POLL_LOGITS) != 0 ? on_logits : nullptr,
            .on_embedding = on_embedding,
            .on_finish = on_finish,
            .release_user = [](void* user) { delete static_cast<Subscription*>(user); }};
  }

 private:
  /// After one event is lost, no later one is queued: the application gets a prefix, with no gap.
  static void send(void* user, tenon_request* request, tenon_event_kind kind, auto fill) {
    auto& self = *static_cast<Subscription*>(user);
    if (self.has_overflowed_) return;
    try {
      OwnedEvent event{.head = {.user = self.user_, .kind = kind}};
      fill(event);
      self.has_overflowed_ = !self.queue_->push(std::move(event));
    } catch (const std::bad_alloc&) {
      self.has_overflowed_ = true;
    }
    if (self.has_overflowed_) tenon_request_cancel(request);
  }

  static void on_start(void* user, tenon_request* request) {
    send(user, request, TENON_EVENT_START, [](OwnedEvent&) {});
  }

  static void on_logprobs(void* user, tenon_request* request, const tenon_logprobs* logprobs) {
    send(user, request, TENON_EVENT_LOGPROBS, [&](OwnedEvent& event) {
      event.logprobs = *logprobs;
      event.top.assign(logprobs->top, logprobs->top + logprobs->top_count);
    });
  }

  static void on_part(void* user, tenon_request* request, tenon_part_kind kind, const char* text,
                      size_t length) {
    send(user, request, TENON_EVENT_PART, [&](OwnedEvent& event) {
      event.head.part = kind;
      event.text.assign(text, length);
    });
  }

  static void on_token(void* user, tenon_request* request, tenon_token token, const char* text,
                       size_t length) {
    send(user, request, TENON_EVENT_TOKEN, [&](OwnedEvent& event) {
      event.head.token = token;
      event.text.assign(text, length);
    });
  }

  static void on_logits(void* user, tenon_request* request, uint32_t position, const float* logits,
                        size_t count) {
    send(user, request, TENON_EVENT_LOGITS, [&](OwnedEvent& event) {
      event.head.position = position;
      event.values.assign(logits, logits + count);
    });
  }

  static void on_embedding(void* user, tenon_request* request, const float* vector, size_t count) {
    send(user, request, TENON_EVENT_EMBEDDING,
         [&](OwnedEvent& event) { event.values.assign(vector, vector + count); });
  }

  static void on_finish(void* user, tenon_request* /*request*/, const tenon_result* result,
                        const tenon_error* error) {
    auto& self = *static_cast<Subscription*>(user);
    OwnedEvent& event = self.finish_.front();
    event.head = {.user = self.user_, .kind = TENON_EVENT_FINISH};
    event.result = *result;
    if (error != nullptr || self.has_overflowed_) {
      event.result.reason = TENON_FINISH_FAILED;
      event.error.kind = error != nullptr ? error->kind : TENON_ERROR_OUT_OF_MEMORY;
      try {
        event.error.message = error != nullptr ? error->message : self.overflow_message();
      } catch (const std::bad_alloc&) {
        event.error.message = "out of memory";  // Short enough to need no allocation.
      }
    }
    self.queue_->push_reserved(self.finish_);
  }

  std::string overflow_message() const {
    return fmt::format(
        "the request was cancelled, since its events did not fit in a queue of {}; poll more "
        "often, "
        "or raise max_bytes",
        size_text(queue_->max_bytes()));
  }

  std::shared_ptr<EventBuffer> queue_;
  void* user_;
  std::list<OwnedEvent> finish_ =
      std::list<OwnedEvent>(1);  ///< Allocated up front, so that it is never lost.
  bool has_overflowed_ = false;
};

bool has_functions(const tenon_callbacks& c) {
  return c.on_start != nullptr || c.on_logprobs != nullptr || c.on_part != nullptr ||
         c.on_token != nullptr || c.on_logits != nullptr || c.on_embedding != nullptr ||
         c.on_finish != nullptr || c.release_user != nullptr;
}

}  // namespace

void with_callbacks(const tenon_callbacks* given, bool has_reply_format,
                    const std::function<void(const tenon_callbacks&)>& submit) {
  const tenon_callbacks callbacks = read_struct(given, "callbacks");
  if (callbacks.queue == nullptr) return submit(callbacks);
  if (has_functions(callbacks)) {
    fail(ErrorKind::invalid_argument, "a request takes callbacks or a queue, not both");
  }
  const tenon_event_queue& queue = required(callbacks.queue, "queue");
  auto subscription = std::make_unique<Subscription>(queue.state, callbacks.user);
  submit(subscription->callbacks(queue.flags, has_reply_format));
  std::ignore = subscription.release();  // The request's `release_user` deletes it.
}

}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_event_queue_create(const tenon_event_queue_options* options,
                                      tenon_event_queue** queue) {
  return guarded([&] {
    cleared(queue, "queue");
    const tenon_event_queue_options given = read_struct(options, "options");
    check_flags(given.flags, TENON_POLL_LOGPROBS | TENON_POLL_LOGITS, "options.flags");
    const uint64_t max_bytes = given.max_bytes != 0 ? given.max_bytes : default_max_bytes;
    *queue = new tenon_event_queue{std::make_shared<EventBuffer>(max_bytes), given.flags};
  });
}

void tenon_event_queue_release(tenon_event_queue* queue) {
  if (!is_usable(queue)) return;
  queue->state->close();
  delete queue;
}

tenon_error* tenon_event_queue_poll(tenon_event_queue* queue, int32_t timeout_ms,
                                    tenon_event* event) {
  return guarded([&] {
    blank_struct(event, "event");
    if (timeout_ms < TENON_WAIT_FOREVER) {
      fail(tenon::ErrorKind::invalid_argument, "timeout_ms is {}, but must be -1 or more",
           timeout_ms);
    }
    if (timeout_ms != 0) refuse_inside_callback("tenon_event_queue_poll");
    std::optional<std::chrono::milliseconds> timeout;
    if (timeout_ms != TENON_WAIT_FOREVER) timeout.emplace(timeout_ms);
    if (OwnedEvent* taken = required(queue, "queue").state->poll(timeout)) {
      write_struct(event, taken->view(), "event");
    }
  });
}

tenon_error* tenon_event_queue_get_fd(tenon_event_queue* queue, int* fd) {
  return guarded([&] {
    required(fd, "fd") = -1;
    *fd = required(queue, "queue").state->descriptor();
  });
}
