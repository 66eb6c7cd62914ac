#include "host/cli/console.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/support/environment.hpp"
#include "core/support/size_text.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {
namespace {

constexpr std::chrono::milliseconds redraw_period{50};

std::unique_ptr<spdlog::logger> make_logger() {
  using spdlog::color_mode;
  const color_mode colors = read_variable("NO_COLOR") ? color_mode::never : color_mode::automatic;
  auto logger = std::make_unique<spdlog::logger>(
      "tenon", std::make_shared<spdlog::sinks::stderr_color_sink_st>(colors));
  logger->set_pattern("%n: %^%l%$: %v");
  logger->set_level(spdlog::level::debug);
  return logger;
}

/// One short of the terminal's width, so that the cursor never wraps.
size_t usable_columns() {
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return (known ? size.ws_col : 80) - 1;
}

std::string amount(uint64_t count, Console::Unit unit) {
  if (unit == Console::Unit::tokens) return fmt::format("{} tokens", count);
  if (unit == Console::Unit::matrices) return fmt::format("{} matrices", count);
  if (unit == Console::Unit::runs) return fmt::format("{} run{}", count, count == 1 ? "" : "s");
  return size_text(count);
}

std::string bar(std::string_view task, uint64_t done, uint64_t total, Console::Unit unit) {
  constexpr size_t width = 24;
  const double share = static_cast<double>(done) / total;
  const std::string gauge = fmt::format(" [{:<{}}] {:3}% of {}", std::string(width * share, '#'),
                                        width, static_cast<int>(100 * share), amount(total, unit));
  const size_t columns = usable_columns();
  return fmt::format("{:.{}}{}", task, columns - std::min(columns, gauge.size()), gauge);
}

}  // namespace

Console::Console()
    : logger_(make_logger()),
      log_([this](LogLevel level, std::string_view message) {
        if (verbosity_ == Verbosity::quiet && level != LogLevel::error) return;
        if (verbosity_ == Verbosity::verbose || level != LogLevel::debug) write(level, message);
      }),
      terminal_(isatty(STDERR_FILENO) == 1 && read_variable("TERM") != "dumb") {}

Console::~Console() { end_progress(); }

void Console::write(LogLevel level, std::string_view message) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                              spdlog::level::err};
  const std::scoped_lock lock(mutex_);
  draw("");
  logger_->log(levels.at(static_cast<size_t>(level)), spdlog::string_view_t(message));
}

void Console::write_once(LogLevel level, std::string_view message) {
  if (level == LogLevel::warning) {
    const std::lock_guard lock(mutex_);
    if (verbosity_ == Verbosity::quiet || !warnings_.emplace(message).second) return;
  }
  write(level, message);
}

void Console::progress(std::string_view task, uint64_t done, uint64_t total, Unit unit) {
  if (verbosity_ == Verbosity::quiet) return;
  const std::scoped_lock lock(mutex_);
  const bool is_new = task != task_;
  task_ = task;
  if (!terminal_) {
    if (is_new) {
      std::ignore = write_all(STDERR_FILENO, fmt::format("{} ({})\n", task, amount(total, unit)));
    }
  } else if (done >= total) {
    draw("");
  } else if (is_new || std::chrono::steady_clock::now() - drawn_at_ >= redraw_period) {
    draw(bar(task, done, total, unit));
  }
}

void Console::status(std::string_view text) {
  if (verbosity_ == Verbosity::quiet || !terminal_) return;
  const std::scoped_lock lock(mutex_);
  draw(std::string(text));
}

void Console::end_progress() {
  const std::scoped_lock lock(mutex_);
  task_.clear();
  draw("");
}

void Console::draw(std::string line) {
  if (line == drawn_) return;
  std::ignore = write_all(STDERR_FILENO, fmt::format("\r{:.{}}\x1b[K", line, usable_columns()));
  drawn_ = std::move(line);
  drawn_at_ = std::chrono::steady_clock::now();
}

}  // namespace tenon::cli
