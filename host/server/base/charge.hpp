#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <tenon/tenon.hpp>

namespace tenon::server {

/// Memory that a request holds, counted in the runtime's account until this is destroyed.
class Charge {
 public:
  enum class For { request, reply };

  /// Throws as `resize` does.
  Charge(const api::Runtime& runtime, For purpose, uint64_t bytes = 0);

  /// Throws a 429 if there is no room now, or a 413 for a request that never would have any.
  /// Shrinking never fails.
  void resize(uint64_t bytes);

  uint64_t bytes() const { return bytes_; }

 private:
  [[noreturn]] void refuse(uint64_t bytes) const;

  const api::Runtime* runtime_;
  For purpose_;
  api::Reservation reservation_;
  uint64_t bytes_ = 0;
};

/// A task that has `bytes` charged while it runs, and not while it waits for a worker.
auto with_scratch(const api::Runtime& runtime, uint64_t bytes, auto task) {
  return [&runtime, bytes, task = std::move(task)] {
    const Charge scratch(runtime, Charge::For::request, bytes);
    task();
  };
}

/// A request's body, which is charged as it arrives: a length that is only announced costs nothing.
class Body {
 public:
  explicit Body(const api::Runtime& runtime) : charge_(runtime, Charge::For::request) {}

  void append(std::string_view piece);
  const std::string& text() const { return text_; }

 private:
  Charge charge_;
  std::string text_;
};

}  // namespace tenon::server
