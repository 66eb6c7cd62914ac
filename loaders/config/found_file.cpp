#include "loaders/config/found_file.hpp"

#include <algorithm>
#include <array>

namespace tenon {

bool is_harmless_key(std::string_view key) {
  static constexpr auto harmless = std::to_array<std::string_view>(
      {"threads", "log_level", "context", "kv_type", "kv_window", "kv_first", "step_rows",
       "prompt_rows", "max_sequences", "cache_tokens", "cache_states", "draft_tokens",
       "memory_limit", "weights", "count_experts", "vision", "max_image_tokens",
       // These choose among the plugins that the user has installed, and has not denied.
       "backends.prefer", "backends.deny", "backends.min_precision", "backends.place",
       "backends.split.backends", "backends.split.speed_ratio", "plugins.probe_timeout",
       "plugins.tune",
       // These do not change who can reach the server.
       "server.port", "server.memory_budget", "server.unload_after", "server.max_queued_requests",
       "server.max_connections", "server.max_body_size", "server.request_timeout",
       "server.stall_timeout", "server.header_timeout", "server.io_timeout", "server.heartbeat",
       "server.drain_timeout", "server.log_format", "server.decision_system",
       "server.decision_closing", "server.decision_temperature"});
  return std::ranges::count(harmless, key) > 0;
}

}  // namespace tenon
