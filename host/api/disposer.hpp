#pragma once

#include <mutex>
#include <thread>

#include "host/api/callbacks.hpp"

namespace tenon::library {

/// Destroys objects that join threads. A callback cannot do that itself, as it may be running on
/// one of them, so it leaves the work to a short-lived thread.
class Disposer {
 public:
  Disposer() = default;
  Disposer(const Disposer&) = delete;
  Disposer& operator=(const Disposer&) = delete;
  ~Disposer();

  /// `object` may be what keeps this disposer alive.
  template <class Object>
  void destroy(Object* object) noexcept {
    if (!inside_callback()) {
      delete object;
      return;
    }
    defer(object, [](void* deferred) { delete static_cast<Object*>(deferred); });
  }

  /// Waits for all that was deferred so far. Not from a callback.
  void drain();

 private:
  void defer(void* object, void (*destroy_object)(void*)) noexcept;
  std::thread take_newest();

  std::mutex mutex_;
  std::thread newest_;  ///< Each first joins the one before it.
};

}  // namespace tenon::library
