#pragma once

#include <cstdint>
#include <map>

#include "host/server/base/event_loop.hpp"

namespace tenon::server {

/// A token bucket for each client, which holds a minute's requests and refills evenly.
class RateLimit {
 public:
  /// 0 for no limit.
  explicit RateLimit(uint32_t per_minute) : per_minute_(per_minute) {}

  /// Counts a request, or throws a 429 that says when the next will be allowed.
  void admit(size_t client);

 private:
  uint32_t per_minute_;
  std::map<size_t, Clock::time_point> full_at_;  ///< When each bucket will be full again.
};

}  // namespace tenon::server
