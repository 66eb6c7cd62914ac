#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "core/support/log.hpp"

namespace spdlog {
class logger;
}

namespace tenon::cli {

enum class Verbosity { quiet, normal, verbose };

/// The standard error: messages, and one line of progress below them. Any thread may use it.
class Console {
 public:
  enum class Unit { bytes, tokens, runs, matrices };

  Console();
  ~Console();

  Verbosity verbosity() const { return verbosity_; }
  void set_verbosity(Verbosity verbosity) { verbosity_ = verbosity; }

  /// For a library that has applied the `log_level` setting already.
  void write(LogLevel level, std::string_view message);

  /// The same, but a warning that was written before is left out, since a command may start more
  /// than one runtime.
  void write_once(LogLevel level, std::string_view message);

  /// For the command line's own messages: `info` unless it is quiet, `debug` if it is verbose.
  const Log& log() const { return log_; }

  /// On a terminal, a bar that goes away once `done` reaches `total`. Elsewhere, one plain line for
  /// each task.
  void progress(std::string_view task, uint64_t done, uint64_t total, Unit unit);

  /// A line that the next replaces, for work of unknown length. On a terminal only.
  void status(std::string_view text);

  /// Call it before printing a result, which may go to the same terminal.
  void end_progress();

 private:
  void draw(std::string line);

  std::unique_ptr<spdlog::logger> logger_;
  Log log_;
  Verbosity verbosity_ = Verbosity::normal;
  bool terminal_;

  std::mutex mutex_;
  std::set<std::string, std::less<>> warnings_;
  std::string task_;
  std::string drawn_;
  std::chrono::steady_clock::time_point drawn_at_;
};

}  // namespace tenon::cli
