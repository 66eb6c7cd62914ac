#include "host/api/event_buffer.hpp"

#include <cerrno>
#include <system_error>
#include <tuple>
#include <utility>

namespace tenon::library {

size_t OwnedEvent::bytes() const {
  return sizeof(OwnedEvent) + text.size() + std::span(values).size_bytes() +
         std::span(top).size_bytes();
}

tenon_event OwnedEvent::view() {
  tenon_event event = head;
  if (event.kind == TENON_EVENT_TOKEN || event.kind == TENON_EVENT_PART) {
    event.text = text.c_str();
    event.length = text.size();
  }
  event.values = values.data();
  event.count = values.size();
  logprobs.top = top.data();
  if (event.kind == TENON_EVENT_LOGPROBS) event.logprobs = &logprobs;
  if (event.kind == TENON_EVENT_FINISH) event.result = &result;
  if (error.kind != TENON_ERROR_NONE) event.error = &error;
  return event;
}

bool EventBuffer::push(OwnedEvent event) {
  std::list<OwnedEvent> one;
  const size_t size = one.emplace_back(std::move(event)).bytes();
  std::unique_lock lock(mutex_);
  while (!events_.empty() && bytes_ + size > max_bytes_) {
    if (is_stalled_) return false;
    const uint64_t seen = polls_;
    if (!polled_.wait_for(lock, patience, [&] { return polls_ != seen || is_closed_; })) {
      is_stalled_ = true;
    }
  }
  append(one);
  return true;
}

void EventBuffer::push_reserved(std::list<OwnedEvent>& reserved) {
  const std::lock_guard lock(mutex_);
  append(reserved);
}

OwnedEvent* EventBuffer::poll(std::optional<std::chrono::milliseconds> timeout) {
  taken_.clear();
  std::unique_lock lock(mutex_);
  const auto has_event = [this] { return !events_.empty(); };
  if (!timeout) {
    pushed_.wait(lock, has_event);
  } else if (!pushed_.wait_for(lock, *timeout, has_event)) {
    return nullptr;
  }
  taken_.splice(taken_.end(), events_, events_.begin());
  bytes_ -= taken_.front().bytes();
  ++polls_;
  is_stalled_ = false;
  update_pipe();
  polled_.notify_all();
  return &taken_.front();
}

int EventBuffer::descriptor() {
  const std::lock_guard lock(mutex_);
  if (pipe_reader_.get() < 0) {
    std::array<int, 2> ends{};
    if (!open_pipe(ends)) {
      fail(ErrorKind::io, "cannot make a pipe: {}", std::generic_category().message(errno));
    }
    pipe_reader_.reset(ends[0]);
    pipe_writer_.reset(ends[1]);
    for (const int end : ends) fcntl(end, F_SETFL, O_NONBLOCK);
    update_pipe();
  }
  return pipe_reader_.get();
}

void EventBuffer::close() {
  taken_.clear();
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  events_.clear();
  pipe_reader_.reset();
  pipe_writer_.reset();
  polled_.notify_all();
}

void EventBuffer::append(std::list<OwnedEvent>& more) {
  if (is_closed_) return;
  for (const OwnedEvent& event : more) bytes_ += event.bytes();
  events_.splice(events_.end(), more);
  update_pipe();
  pushed_.notify_one();
}

void EventBuffer::update_pipe() {
  if (pipe_reader_.get() < 0 || pipe_has_byte_ != events_.empty()) return;
  char byte = 0;
  std::ignore =
      pipe_has_byte_ ? read(pipe_reader_.get(), &byte, 1) : write(pipe_writer_.get(), &byte, 1);
  pipe_has_byte_ = !pipe_has_byte_;
}

}  // namespace tenon::library
