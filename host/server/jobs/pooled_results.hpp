// What the replies with embeddings and with scores share.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "host/server/jobs/generation.hpp"

namespace tenon::server {

/// By the index of their input.
using PooledResults = std::map<uint32_t, const Event*>;

inline PooledResults pooled_results(const std::deque<Event>& events) {
  PooledResults results;
  for (const Event& event : events) {
    if (!event.values.empty()) results[event.choice] = &event;
  }
  return results;
}

/// Names each input that was cut, with how many tokens it lost. Empty if none was.
inline std::string truncated_member(const PooledResults& results) {
  std::vector<std::string> items;
  for (const auto& [index, event] : results) {
    if (event->cut_tokens == 0) continue;
    items.push_back(fmt::format(R"({{"index":{},"cut_tokens":{}}})", index, event->cut_tokens));
  }
  return items.empty() ? "" : fmt::format(R"(,"truncated":[{}])", fmt::join(items, ","));
}

}  // namespace tenon::server
