#include "host/api/callbacks.hpp"

#include <utility>

namespace tenon::library {
namespace {

/// Per thread and not per runtime, since one runtime's callback may use another's handles.
thread_local bool in_callback = false;

}  // namespace

CallbackScope::CallbackScope() : outer_(std::exchange(in_callback, true)) {}
CallbackScope::~CallbackScope() { in_callback = outer_; }

bool inside_callback() { return in_callback; }

void refuse_inside_callback(std::string_view call) {
  if (in_callback) {
    fail(ErrorKind::invalid_argument, "{} blocks, so it cannot be called from a callback", call);
  }
}

void CallbackGate::close() {
  std::unique_lock lock(mutex_);
  if (state_ == State::open) state_ = State::closed;
  release_if_idle(lock);
}

bool CallbackGate::wait(std::optional<std::chrono::milliseconds> timeout) {
  std::unique_lock lock(mutex_);
  const auto is_released = [this] { return state_ == State::released; };
  if (timeout) return released_.wait_for(lock, *timeout, is_released);
  released_.wait(lock, is_released);
  return true;
}

void CallbackGate::close_and_drain() {
  close();
  if (!in_callback) wait();
}

bool CallbackGate::enter() {
  const std::lock_guard lock(mutex_);
  if (state_ != State::open) return false;
  ++running_;
  return true;
}

void CallbackGate::leave() {
  std::unique_lock lock(mutex_);
  --running_;
  release_if_idle(lock);
}

/// The callback has ended its thread, as Python's do once the interpreter shuts down. Nothing more
/// is called, `release_user` included, and nobody is left to wait for it.
void CallbackGate::abandon() {
  const std::lock_guard lock(mutex_);
  --running_;
  state_ = State::released;
  released_.notify_all();
}

void CallbackGate::release_if_idle(std::unique_lock<std::mutex>& lock) {
  if (state_ != State::closed || running_ > 0) return;
  state_ = State::releasing;
  if (release_user_ != nullptr) {
    lock.unlock();
    {
      const CallbackScope scope;
      release_user_(user_);
    }
    lock.lock();
  }
  state_ = State::released;
  released_.notify_all();
}

}  // namespace tenon::library
