#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/support/log.hpp"
#include "host/server/base/log_writer.hpp"
#include "loaders/config/server_settings.hpp"

namespace tenon::server {

struct LogField {
  std::string_view name;
  std::variant<std::string, uint64_t, double> value;
};

/// Writes events to the standard error, one line each, whatever their fields hold. Any thread may
/// use it, and none waits for the log's reader.
class Logger {
 public:
  Logger(LogFormat format, LogLevel lowest);

  void write(LogLevel level, std::string_view event, const std::vector<LogField>& fields) const;

  /// For libtenon, which has applied the `log_level` setting already.
  void relay(LogLevel level, std::string_view message) const;

  uint64_t dropped_lines() const { return writer_.dropped_lines(); }

 private:
  LogFormat format_;
  LogLevel lowest_;
  LogWriter writer_;
};

}  // namespace tenon::server
