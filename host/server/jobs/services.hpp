#pragma once

#include <chrono>
#include <set>
#include <string>

#include "host/server/base/event_loop.hpp"
#include "host/server/base/logger.hpp"
#include "host/server/jobs/job.hpp"
#include "host/server/jobs/metrics.hpp"
#include "host/server/models/model_pool.hpp"

namespace tenon::server {

/// What all requests share. It belongs to the loop's thread.
struct Services {
  Services(const api::Runtime& runtime, const ServerOptions& options, const Logger& logger)
      : settings(options.settings), log(logger), models(runtime, options, loop, log) {}

  const ServerSettings& settings;
  const Logger& log;
  EventLoop loop;
  Workers workers{loop, 4};
  Workers bulk_worker{loop, 1, Workers::Heap::trim};  ///< For large bodies.
  ModelPool models;
  Metrics metrics{models};
  Jobs jobs;

  std::chrono::system_clock::time_point start = std::chrono::system_clock::now();
  bool is_ready = false;
  size_t connections = 0;
  std::set<std::string> logged_fields;  ///< The ignored fields that the log has named.
};

}  // namespace tenon::server
