#include "loaders/config/server_settings.hpp"

#include <algorithm>
#include <array>

#include "core/support/error.hpp"
#include "core/support/text.hpp"
#include "loaders/config/keys.hpp"

namespace tenon {
namespace {

bool is_visible_ascii(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

ServerSettings::Seconds seconds(const Assignment& a, double low) {
  constexpr double year = 365 * 24 * 3600;
  return ServerSettings::Seconds(a.value.number(low, year));
}

void assign_host(const Assignment& a) {
  if (!is_visible_ascii(a.value.string())) a.value.reject("an address or a host name");
  a.settings.server.host = a.value.text;
}

void assign_port(const Assignment& a) {
  // Kubernetes sets this variable in every pod, if there is a service called "tenon".
  if (a.value.origin == "TENON_PORT" && a.value.text.starts_with("tcp://")) return;
  a.settings.server.port = static_cast<uint16_t>(a.count(0, 65535));
}

/// One key, or a list of them. A key may hold commas, so only line ends divide a variable.
void assign_api_keys(const Assignment& a) {
  using enum ConfigValue::Type;
  const bool is_list =
      a.value.type == array || (a.value.type == untyped && contains(a.value.text, "\n"));
  const std::vector<ConfigValue> items = is_list ? a.value.list('\n') : std::vector{a.value};
  const auto is_key = [](const ConfigValue& item) {
    return (item.type == string || item.type == untyped) && is_visible_ascii(item.text);
  };
  // The usual message would quote the secret.
  if (items.empty() || !std::ranges::all_of(items, is_key)) {
    fail(ErrorKind::invalid_argument,
         "{}: {} must be a string of printable ASCII without spaces, or a list of one or more",
         a.value.origin, a.value.key);
  }
  a.settings.server.api_keys.clear();
  for (const ConfigValue& item : items) a.settings.server.api_keys.push_back(item.text);
}

void assign_allowed_hosts(const Assignment& a) {
  a.settings.server.allowed_hosts.clear();
  for (const ConfigValue& item : a.value.list()) {
    std::string name = lower_case(item.string());
    if (!is_visible_ascii(name) || name.find_first_of(":/*") != std::string::npos) {
      item.reject("a host name without a scheme or a port, such as llm.example");
    }
    a.settings.server.allowed_hosts.push_back(std::move(name));
  }
}

/// Browsers send an origin in lower case and without a path, so no other spelling could match.
void assign_origins(const Assignment& a) {
  a.settings.server.cors_origins.clear();
  for (const ConfigValue& item : a.value.list()) {
    std::string origin = lower_case(item.string());
    const size_t mark = origin.find("://");
    const bool is_origin = is_visible_ascii(origin) && mark != std::string::npos &&
                           mark + 3 < origin.size() &&
                           origin.find_first_of("/*", mark + 3) == std::string::npos;
    if (!is_origin && origin != "*")
      item.reject("* or an origin, such as https://app.example:8443");
    a.settings.server.cors_origins.push_back(std::move(origin));
  }
}

void assign_models(const Assignment& a) {
  a.settings.server.models.clear();
  for (const ConfigValue& item : a.value.list()) {
    NamedModel named = NamedModel::parse(item.string(), item.origin);
    named.model = a.model(named.model);
    a.settings.server.models.push_back(std::move(named));
  }
}

void assign_models_dir(const Assignment& a) {
  if (a.value.string().empty()) a.value.reject("a folder");
  a.settings.server.models_dir = a.path(a.value.text);
}

constexpr double instant = 0.001;
constexpr uint32_t million = 1'000'000;

using A = const Assignment&;

constexpr std::array server_key_table{
    SettingKey{"server.host", "TENON_HOST", assign_host},
    SettingKey{"server.port", "TENON_PORT", assign_port},
    SettingKey{"server.api_key", "TENON_API_KEY", assign_api_keys},
    SettingKey{"server.allowed_hosts", "TENON_ALLOWED_HOSTS", assign_allowed_hosts},
    SettingKey{"server.cors_origins", "TENON_CORS_ORIGINS", assign_origins},
    SettingKey{"server.models", "TENON_MODELS", assign_models},
    SettingKey{"server.models_dir", "TENON_MODELS_DIR", assign_models_dir},
    SettingKey{"server.memory_budget", "TENON_MEMORY_BUDGET",
               [](A a) { a.settings.server.memory_budget = a.value.bytes(uint64_t{1} << 50); }},
    SettingKey{"server.unload_after", "TENON_UNLOAD_AFTER",
               [](A a) { a.settings.server.unload_after = seconds(a, 0); }},
    SettingKey{"server.max_queued_requests", "TENON_MAX_QUEUED_REQUESTS",
               [](A a) { a.settings.server.max_queued_requests = a.count(1, million); }},
    SettingKey{"server.max_connections", "TENON_MAX_CONNECTIONS",
               [](A a) { a.settings.server.max_connections = a.count(1, million); }},
    SettingKey{"server.max_requests_per_minute", "TENON_MAX_REQUESTS_PER_MINUTE",
               [](A a) { a.settings.server.max_requests_per_minute = a.count(0, million); }},
    SettingKey{"server.max_body_size", "TENON_MAX_BODY_SIZE",
               [](A a) { a.settings.server.max_body_size = a.value.bytes(uint64_t{1} << 30); }},
    SettingKey{"server.request_timeout", "TENON_REQUEST_TIMEOUT",
               [](A a) { a.settings.server.request_timeout = seconds(a, 0); }},
    SettingKey{"server.stall_timeout", "TENON_STALL_TIMEOUT",
               [](A a) { a.settings.server.stall_timeout = seconds(a, 0); }},
    SettingKey{"server.header_timeout", "TENON_HEADER_TIMEOUT",
               [](A a) { a.settings.server.header_timeout = seconds(a, instant); }},
    SettingKey{"server.io_timeout", "TENON_IO_TIMEOUT",
               [](A a) { a.settings.server.io_timeout = seconds(a, instant); }},
    SettingKey{"server.heartbeat", "TENON_HEARTBEAT",
               [](A a) { a.settings.server.heartbeat = seconds(a, instant); }},
    SettingKey{"server.drain_timeout", "TENON_DRAIN_TIMEOUT",
               [](A a) { a.settings.server.drain_timeout = seconds(a, 0); }},
    SettingKey{"server.log_format", "TENON_LOG_FORMAT",
               [](A a) { a.settings.server.log_format = a.one_of<LogFormat>(log_format_names); }},
    SettingKey{"server.log_prompts", "TENON_LOG_PROMPTS",
               [](A a) { a.settings.server.log_prompts = a.value.boolean(); }},
    SettingKey{"server.decision_system", "TENON_DECISION_SYSTEM",
               [](A a) { a.settings.server.decisions.system = a.value.string(); }},
    SettingKey{"server.decision_closing", "TENON_DECISION_CLOSING",
               [](A a) { a.settings.server.decisions.closing = a.value.string(); }},
    SettingKey{"server.decision_temperature", "TENON_DECISION_TEMPERATURE",
               [](A a) {
                 a.settings.server.decisions.temperature = a.value.number(
                     DecisionSettings::min_temperature, DecisionSettings::max_temperature);
               }},
};

}  // namespace

std::span<const SettingKey> server_keys() { return server_key_table; }

}  // namespace tenon
