#include "host/server/jobs/rate_limit.hpp"

#include <algorithm>

#include "host/server/base/api_error.hpp"

namespace tenon::server {

void RateLimit::admit(size_t client) {
  if (per_minute_ == 0) return;
  constexpr Clock::duration minute = std::chrono::minutes(1);
  const Clock::time_point now = Clock::now();
  const Clock::time_point full_at = std::max(full_at_[client], now) + minute / per_minute_;
  if (full_at <= now + minute) {
    full_at_[client] = full_at;
    return;
  }
  const auto wait = std::chrono::ceil<std::chrono::seconds>(full_at - minute - now).count();
  ApiError error(429, "rate_limit_exceeded",
                 fmt::format("the limit is {} requests a minute (--max-requests-per-minute); try "
                             "again in {} s",
                             per_minute_, wait));
  error.retry_after = static_cast<uint32_t>(wait);
  throw std::move(error);
}

}  // namespace tenon::server
