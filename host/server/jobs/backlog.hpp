#pragma once

#include <algorithm>
#include <deque>
#include <utility>

#include "host/server/base/charge.hpp"
#include "host/server/jobs/cost.hpp"

namespace tenon::server {

/// The events of a reply that have not been sent, in order, and charged to the memory account.
class Backlog {
 public:
  explicit Backlog(const api::Runtime& runtime) : charge_(runtime, Charge::For::reply) {}

  const std::deque<Event>& events() const { return events_; }
  uint64_t bytes() const { return charge_.bytes(); }

  /// Throws a 429 if there is no room for it.
  void push(Event event) {
    charge_.resize(charge_.bytes() + backlog_bytes(event));
    events_.push_back(std::move(event));
  }

  void pop() {
    charge_.resize(charge_.bytes() - backlog_bytes(events_.front()));
    events_.pop_front();
  }

  /// Frees the events. What stays charged is for the text that they have become.
  void clear(uint64_t text_bytes = 0) {
    events_.clear();
    charge_.resize(std::min(charge_.bytes(), text_bytes));
  }

 private:
  Charge charge_;
  std::deque<Event> events_;
};

}  // namespace tenon::server
