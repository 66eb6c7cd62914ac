#pragma once

#include <chrono>
#include <set>
#include <string>

#include "host/server/base/event_loop.hpp"
#include "host/server/base/key_ring.hpp"
#include "host/server/base/logger.hpp"
#include "host/server/jobs/job.hpp"
#include "host/server/jobs/lanes.hpp"
#include "host/server/jobs/metrics.hpp"
#include "host/server/jobs/rate_limit.hpp"
#include "host/server/models/model_pool.hpp"

namespace tenon::server {

/// What all requests share. It belongs to the loop's thread.
struct Services {
  Services(const api::Runtime& library, const ServerOptions& options, const Logger& logger)
      : runtime(library),
        settings(options.settings),
        log(logger),
        models(runtime, options, loop, log) {}

  const api::Runtime& runtime;
  const ServerSettings& settings;
  const Logger& log;
  EventLoop loop;
  Lanes workers{loop};
  ModelPool models;
  Metrics metrics{models};
  Jobs jobs;
  KeyRing keys{settings.api_keys};
  RateLimit rate_limit{settings.max_requests_per_minute};

  std::chrono::system_clock::time_point start = std::chrono::system_clock::now();
  bool is_loopback = true;  ///< Whether only this machine can connect.
  bool is_ready = false;
  size_t connections = 0;
  std::set<std::string> logged_fields;  ///< The ignored fields that the log has named.
};

}  // namespace tenon::server
