#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string_view>

#include "host/api/boundary.hpp"

namespace tenon::library {

/// Surrounds each call into the application. While one is open the thread waits for no other
/// callback: that one might be waiting for this.
class CallbackScope {
 public:
  CallbackScope();
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope();

 private:
  DefaultFloatingPoint mode_;  ///< Undoes what the callback does to it.
  bool outer_;
};

bool inside_callback();

/// Starts a call that may block.
void refuse_inside_callback(std::string_view call);

/// Lets one handle's callbacks through until it is closed, and releases their `user` after the
/// last. A gate that is never closed never releases it. Any thread may use it.
class CallbackGate {
 public:
  CallbackGate(void* user, void (*release_user)(void*))
      : user_(user), release_user_(release_user) {}

  /// Calls `callback`, if it is not null, with the user and `arguments`.
  template <class Callback, class... Arguments>
  void pass(Callback callback, Arguments... arguments) {
    if (callback == nullptr || !enter()) return;
    try {
      const CallbackScope scope;
      callback(user_, arguments...);
    } catch (...) {
      abandon();
      throw;
    }
    leave();
  }

  /// Does not wait. Whoever is the last to leave releases the user.
  void close();

  /// Waits until the user is released. False if the time ran out first.
  bool wait(std::optional<std::chrono::milliseconds> timeout = {});

  /// What releasing a handle does: closes, and waits where that is safe.
  void close_and_drain();

 private:
  enum class State { open, closed, releasing, released };

  bool enter();
  void leave();
  void abandon();
  void release_if_idle(std::unique_lock<std::mutex>& lock);

  void* user_;
  void (*release_user_)(void*);

  std::mutex mutex_;
  std::condition_variable released_;
  State state_ = State::open;
  int running_ = 0;
};

}  // namespace tenon::library
