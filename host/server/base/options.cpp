#include "host/server/base/options.hpp"

#include <algorithm>
#include <array>

#include <tenon/tools.hpp>

#include "core/support/parse_number.hpp"

namespace tenon::server {
namespace {

// libtenon has checked each value, and gives it in its plainest form.

template <class Number>
void parse(const api::Item& item, Number& number) {
  const auto parsed = parse_number<Number>(item.value);
  if (!parsed) fail(ErrorKind::internal, "libtenon gave '{}' for a number", item.value);
  number = *parsed;
}
void parse(const api::Item& item, bool& flag) { flag = item.value == "true"; }
void parse(const api::Item& item, std::string& text) { text = item.value; }
void parse(const api::Item& item, std::filesystem::path& path) { path = item.value; }
void parse(const api::Item& item, NamedModel& named) { named = {item.name, item.value}; }

void parse(const api::Item& item, ServerSettings::Seconds& time) {
  double seconds = 0;
  parse(item, seconds);
  time = ServerSettings::Seconds(seconds);
}

ptrdiff_t index_in(std::span<const std::string_view> names, const api::Item& item) {
  return std::ranges::find(names, item.value) - names.begin();
}

void parse(const api::Item& item, LogFormat& format) {
  format = static_cast<LogFormat>(index_in(log_format_names, item));
}

void parse(const api::Item& item, LogLevel& level) {
  constexpr std::array<std::string_view, 4> names{"debug", "info", "warning", "error"};
  level = static_cast<LogLevel>(index_in(names, item));
}

template <class Value>
void parse(const api::Item& item, std::optional<Value>& value) {
  parse(item, value.emplace());
}

template <class Value>
void parse(const api::Item& item, std::vector<Value>& list) {
  parse(item, list.emplace_back());
}

}  // namespace

ServerOptions read_options(const api::RuntimeOptions& runtime) {
  const api::Settings all(runtime);
  const auto read = [&all](const char* key, auto& field) {
    for (const api::Item& item : all.values(key)) parse(item, field);
  };
  ServerOptions options{.runtime = runtime, .requires_pins = !all.values("require_pin").empty()};
  read("lora", options.adapters);
  read("log_level", options.log_level);

  ServerSettings& server = options.settings;
  read("server.host", server.host);
  read("server.port", server.port);
  read("server.api_key", server.api_keys);
  read("server.allowed_hosts", server.allowed_hosts);
  read("server.cors_origins", server.cors_origins);
  read("server.models", server.models);
  read("server.models_dir", server.models_dir);
  read("server.memory_budget", server.memory_budget);
  read("server.unload_after", server.unload_after);
  read("server.max_queued_requests", server.max_queued_requests);
  read("server.max_connections", server.max_connections);
  read("server.max_requests_per_minute", server.max_requests_per_minute);
  read("server.max_body_size", server.max_body_size);
  read("server.request_timeout", server.request_timeout);
  read("server.stall_timeout", server.stall_timeout);
  read("server.header_timeout", server.header_timeout);
  read("server.io_timeout", server.io_timeout);
  read("server.heartbeat", server.heartbeat);
  read("server.drain_timeout", server.drain_timeout);
  read("server.log_format", server.log_format);
  read("server.log_prompts", server.log_prompts);
  read("server.decision_system", server.decisions.system);
  read("server.decision_closing", server.decisions.closing);
  read("server.decision_temperature", server.decisions.temperature);
  return options;
}

}  // namespace tenon::server
