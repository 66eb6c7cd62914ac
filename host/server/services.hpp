#pragma once

#include <chrono>

#include "host/server/event_loop.hpp"
#include "host/server/jobs/job.hpp"
#include "host/server/logger.hpp"
#include "host/server/metrics.hpp"
#include "host/server/models/model_pool.hpp"

namespace tenon::server {

/// What all requests share. It belongs to the loop's thread.
struct Services {
  Services(const api::Runtime& runtime, const ServerSettings& given, const Logger& logger)
      : settings(given), log(logger), models(runtime, settings, loop, log) {}

  const ServerSettings& settings;
  const Logger& log;
  EventLoop loop;
  Workers workers{loop, 4};  ///< Several, so that tokenizing one long prompt blocks nobody.
  ModelPool models;
  Metrics metrics{models};
  Jobs jobs;

  std::chrono::system_clock::time_point start = std::chrono::system_clock::now();
  bool is_ready = false;
  size_t connections = 0;
};

}  // namespace tenon::server
