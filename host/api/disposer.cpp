#include "host/api/disposer.hpp"

#include <memory>
#include <utility>

#include "core/support/thread.hpp"

namespace tenon::library {

Disposer::~Disposer() {
  std::thread newest = take_newest();
  if (newest.get_id() == std::this_thread::get_id()) newest.detach();
  if (newest.joinable()) newest.join();
}

void Disposer::drain() {
  if (std::thread newest = take_newest(); newest.joinable()) newest.join();
}

void Disposer::defer(void* object, void (*destroy_object)(void*)) noexcept {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<std::thread> previous;
  try {
    previous = std::make_shared<std::thread>(std::move(newest_));
    newest_ = start_background_thread([=] {
      if (previous->joinable()) previous->join();
      destroy_object(object);
    });
  } catch (...) {
    // With no thread to be had, the object leaks: the only other choice is to deadlock.
    if (previous) newest_ = std::move(*previous);
  }
}

std::thread Disposer::take_newest() {
  const std::lock_guard lock(mutex_);
  return std::move(newest_);
}

}  // namespace tenon::library
