#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "host/server/base/event_loop.hpp"

namespace tenon::server {

/// Polls a measure of progress, and barks once that has not changed for a time.
class Watchdog {
 public:
  explicit Watchdog(EventLoop& loop) : timer_(loop) {}

  void start(Seconds limit, std::function<uint64_t()> progress, Callback on_stall) {
    period_ = limit / polls_per_limit;
    progress_ = std::move(progress);
    on_stall_ = std::move(on_stall);
    watch(progress_(), polls_per_limit);
  }

  void stop() { timer_.clear(); }

 private:
  static constexpr int polls_per_limit = 10;

  void watch(uint64_t last, int polls_left) {
    if (polls_left == 0) return on_stall_();
    timer_.set(period_, [=, this] {
      const uint64_t now = progress_();
      watch(now, now == last ? polls_left - 1 : polls_per_limit);
    });
  }

  Timer timer_;
  Seconds period_{};
  std::function<uint64_t()> progress_;
  Callback on_stall_;
};

}  // namespace tenon::server
