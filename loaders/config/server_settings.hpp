// The server includes this too. It links no library of the loaders, so all of it is inline.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/support/error.hpp"

namespace tenon {

/// A model to serve, as the user wrote it: MODEL or NAME=MODEL.
struct NamedModel {
  std::string name;  ///< Empty if none was given.
  std::string model;

  /// What precedes '=' is a name, unless the whole text is a path that exists.
  static NamedModel parse(std::string_view text, std::string_view origin) {
    std::error_code ignored;
    const size_t mark = std::filesystem::exists(text, ignored) ? text.npos : text.find('=');
    if (text.empty() || mark == 0 || mark == text.size() - 1) {
      fail(ErrorKind::invalid_argument, "{}: \"{}\" is neither MODEL nor NAME=MODEL", origin, text);
    }
    if (mark == text.npos) return {.model = std::string(text)};
    return {std::string(text.substr(0, mark)), std::string(text.substr(mark + 1))};
  }
};

enum class LogFormat { text, json };
inline constexpr std::array<std::string_view, 2> log_format_names{"text", "json"};

/// How /v1/systemone asks, unless an adapter brings its own way.
struct DecisionSettings {
  static constexpr double min_temperature = 1e-3;
  static constexpr double max_temperature = 1e3;

  std::string system =
      "You are given a state, a question about it, and labelled candidates. Decide which candidate "
      "fits best.";
  std::string closing = "Reply with the label of one candidate, and nothing else.";
  double temperature = 1;
  std::optional<double> mm_temperature;  ///< With images. Only an adapter has one of its own.
};

/// The [server] section. docs/configuration.md says what each key means.
struct ServerSettings {
  using Seconds = std::chrono::duration<double>;

  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  std::vector<std::string> api_keys;
  std::vector<std::string> allowed_hosts;  ///< In lower case.
  std::vector<std::string> cors_origins;

  std::vector<NamedModel> models;
  std::filesystem::path models_dir;  ///< Empty for none.
  std::optional<uint64_t> memory_budget;
  std::optional<Seconds> unload_after;  ///< 0 for never.

  uint32_t max_queued_requests = 200;
  uint32_t max_connections = 512;
  uint32_t max_requests_per_minute = 0;  ///< For each API key; 0 for no limit.
  uint64_t max_body_size = 32 << 20;
  std::optional<Seconds> request_timeout;  ///< 0 for none.
  std::optional<Seconds> stall_timeout;    ///< Likewise.
  Seconds header_timeout{10};
  Seconds io_timeout{60};
  Seconds heartbeat{10};
  Seconds drain_timeout{30};

  LogFormat log_format = LogFormat::text;
  bool log_prompts = false;

  DecisionSettings decisions;
};

}  // namespace tenon
