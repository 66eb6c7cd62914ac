#include "host/server/server.hpp"

#include <csignal>

#include <sys/resource.h>

#include "core/support/error.hpp"
#include "host/server/http/listener.hpp"
#include "host/server/jobs/services.hpp"

namespace tenon::server {
namespace {

/// For clients to read that their request was cut short.
constexpr Seconds farewell_time{2};

/// The usual soft limit of 1,024 files is there for select(), which nothing here calls.
void allow_connections(uint32_t count) {
  const rlim_t needed = count + rlim_t{256};
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed) return;
  limit.rlim_cur = needed;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) {
    fail(ErrorKind::invalid_argument,
         "{} connections need {} open files, but the limit is {}; lower --max-connections", count,
         needed, limit.rlim_max);
  }
}

api::Runtime start_runtime(const ServerOptions& server, const Logger& log) {
  api::RuntimeOptions options = server.runtime;
  options.memory_budget = server.settings.memory_budget.value_or(0);
  options.on_log = [&log](tenon_log_level level, std::string_view message) {
    static_assert(static_cast<LogLevel>(TENON_LOG_ERROR) == LogLevel::error);
    log.relay(static_cast<LogLevel>(level), message);
  };
  return api::Runtime(options);
}

/// The start and the end of the server's life.
class Server {
 public:
  explicit Server(const ServerOptions& options)
      : options_(options),
        log_(options.settings.log_format, options.log_level),
        runtime_(start_runtime(options, log_)),
        services_(runtime_, options, log_),
        listener_(services_),
        deadline_(services_.loop) {}

  int run() {
    signals_.emplace(services_.loop, [this](int signal) { on_signal(signal); });
    log_.write(LogLevel::info, "started", {{"url", listener_.url()}, {"version", tenon_version()}});
    if (!services_.is_loopback && options_.settings.api_keys.empty()) {
      log_.write(LogLevel::warning, "no_api_key",
                 {{"message", "whoever can reach this address can use the server"}});
    }
    if (options_.settings.models.empty()) {
      become_ready(nullptr);
    } else {
      first_model_.emplace(services_.models, services_.models.slots().front().id,
                           [this](const std::exception_ptr& failure) { become_ready(failure); });
    }
    run_loop();
    if (failure_) std::rethrow_exception(failure_);
    log_.write(LogLevel::info, "stopped", {});
    return signal_;
  }

 private:
  /// If a task throws, as when one request runs out of memory, the others can go on.
  void run_loop() {
    while (true) {
      try {
        return services_.loop.run();
      } catch (...) {
        log_.write(LogLevel::error, "internal_error", {{"message", current_error().what()}});
      }
    }
  }

  void become_ready(const std::exception_ptr& failure) {
    first_model_.reset();
    try {
      if (failure) std::rethrow_exception(failure);
      services_.is_ready = true;
      options_.on_ready(listener_.url());
    } catch (...) {
      failure_ = std::current_exception();
      cut_short();
    }
  }

  void on_signal(int signal) {
    if (std::exchange(signal_, signal) != 0 || signal == SIGINT) return cut_short();
    deadline_.set(options_.settings.drain_timeout, [this] { cut_short(); });
    drain();
  }

  void drain() {
    if (std::exchange(is_draining_, true)) return;
    log_.write(LogLevel::info, "draining", {{"connections", services_.connections}});
    first_model_.reset();
    services_.models.close();
    // With these two gone, nothing keeps the loop running.
    listener_.drain([this] {
      deadline_.clear();
      signals_.reset();
    });
  }

  void cut_short() {
    deadline_.set(farewell_time, [this] { listener_.drop_connections(); });
    services_.jobs.fail_all({503, "shutting_down", "the server is shutting down"});
    drain();
  }

  const ServerOptions& options_;
  Logger log_;
  api::Runtime runtime_;
  Services services_;
  HttpListener listener_;
  std::optional<Signals> signals_;
  std::optional<Lease> first_model_;
  Timer deadline_;
  bool is_draining_ = false;
  int signal_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

int serve(const ServerOptions& options) {
  allow_connections(options.settings.max_connections);
  return Server(options).run();
}

}  // namespace tenon::server
