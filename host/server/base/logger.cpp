#include "host/server/base/logger.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include <fmt/chrono.h>
#include <unistd.h>

#include "host/server/base/json.hpp"

namespace tenon::server {
namespace {

bool is_bare_word(std::string_view text) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != '"' && c != '='; };
  return !text.empty() && std::ranges::all_of(text, is_plain);
}

std::string spell(const LogField& field, LogFormat format) {
  if (const auto* count = std::get_if<uint64_t>(&field.value)) return std::to_string(*count);
  if (const auto* real = std::get_if<double>(&field.value)) return fmt::format("{:.3f}", *real);
  const auto& text = std::get<std::string>(field.value);
  return format == LogFormat::text && is_bare_word(text) ? text : quote(text);
}

std::string timestamp() {
  using std::chrono::system_clock;
  const auto now = std::chrono::floor<std::chrono::milliseconds>(system_clock::now());
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(system_clock::to_time_t(now)),
                     now.time_since_epoch().count() % 1000);
}

std::string format_line(LogFormat format, LogLevel level, std::string_view event,
                        const std::vector<LogField>& fields) {
  constexpr std::array levels{"debug", "info", "warning", "error"};
  const char* name = levels.at(static_cast<size_t>(level));
  const bool json = format == LogFormat::json;
  std::string line = json ? fmt::format(R"({{"time":"{}","level":"{}","event":{})", timestamp(),
                                        name, quote(event))
                          : fmt::format("{} {} {}", timestamp(), name, event);
  for (const LogField& field : fields) {
    line += json ? fmt::format(R"(,"{}":)", field.name) : fmt::format(" {}=", field.name);
    line += spell(field, format);
  }
  line += json ? "}\n" : "\n";
  return line;
}

}  // namespace

Logger::Logger(LogFormat format, LogLevel lowest)
    : format_(format), lowest_(lowest), writer_(STDERR_FILENO, [format](uint64_t lines) {
        return format_line(format, LogLevel::warning, "log_dropped", {{"lines", lines}});
      }) {}

void Logger::write(LogLevel level, std::string_view event,
                   const std::vector<LogField>& fields) const {
  if (level >= lowest_) writer_.write(format_line(format_, level, event, fields));
}

void Logger::relay(LogLevel level, std::string_view message) const {
  writer_.write(format_line(format_, level, "library", {{"message", std::string(message)}}));
}

}  // namespace tenon::server
