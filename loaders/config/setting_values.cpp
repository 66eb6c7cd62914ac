#include "loaders/config/setting_values.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "core/support/error.hpp"
#include "loaders/config/keys.hpp"

namespace tenon {
namespace {

using Values = std::vector<SettingValue>;

template <class Scalar>
SettingValue item_of(const Scalar& scalar) {
  return {.text = fmt::format("{}", scalar)};
}
SettingValue item_of(const std::filesystem::path& path) { return {.text = path.string()}; }
SettingValue item_of(ServerSettings::Seconds time) { return item_of(time.count()); }
SettingValue item_of(LogLevel level) { return item_of(log_level_names.at(size_t(level))); }
SettingValue item_of(const NamedModel& named) { return {named.name, named.model}; }
SettingValue item_of(const AdapterSource& adapter) { return {adapter.name, adapter.path.string()}; }
SettingValue item_of(const BackendName& backend) {
  return item_of(backend.device ? fmt::format("{}:{}", backend.name, *backend.device)
                                : backend.name);
}

template <class Scalar>
Values show(const Scalar& scalar) {
  return {item_of(scalar)};
}
template <class Scalar>
Values show(const std::optional<Scalar>& value) {
  return value ? show(*value) : Values();
}
template <class Item>
Values show(const std::vector<Item>& list) {
  Values values;
  values.reserve(list.size());
  for (const Item& item : list) values.push_back(item_of(item));
  return values;
}

Values show_unless_empty(const auto& text) { return text.empty() ? Values() : show(text); }

Values show_name(const auto& names, auto constant) {
  return show(names.at(static_cast<size_t>(constant)));
}

std::map<std::string_view, Values> all_values(const Settings& settings) {
  const ModelOptions& model = settings.model;
  const BackendSettings& backends = settings.backends;
  const PluginSettings& plugins = settings.plugins;
  const ServerSettings& server = settings.server;
  std::map<std::string_view, Values> all;
  all["threads"] = show(settings.threads);
  all["log_level"] = show(settings.log_level);

  all["context"] = show(model.context);
  all["kv_type"] = show_name(kv_type_names, model.kv_type);
  all["kv_window"] = show(model.kv_window);
  all["kv_first"] = show(model.kv_first);
  all["step_rows"] = show(model.step_rows);
  all["prompt_rows"] = show(model.prompt_rows);
  all["max_sequences"] = show(model.max_sequences);
  all["cache_tokens"] = show(model.cache_tokens);
  all["cache_states"] = show(model.cache_states);
  all["draft_tokens"] = show(model.draft_tokens);
  all["draft_model"] = show_unless_empty(settings.draft_model);
  all["lora"] = show(settings.adapters);
  all["vision"] = show_name(vision_mode_names, settings.vision.mode);
  all["mmproj"] = show_unless_empty(settings.vision.mmproj);
  all["max_image_tokens"] = show(settings.vision.max_image_tokens);
  all["require_pin"] = show(settings.pins);
  all["memory_limit"] = show(model.memory_limit);
  all["weights"] = show_name(weight_mode_names, model.weights);
  all["count_experts"] = show(settings.count_experts);

  all["backends.prefer"] = all["backend"] = show(backends.prefer);
  all["backends.deny"] = show(backends.deny);
  all["backends.min_precision"] = show(name_of(backends.min_precision));
  all["backends.split.backends"] = show(backends.split.backends);
  all["backends.split.profile"] = show_unless_empty(backends.split.profile);
  all["backends.split.speed_ratio"] = show(backends.split.speed_ratio);

  all["plugins.paths"] = show(plugins.paths);
  all["plugins.system_dir"] = show(plugins.system_dir);
  all["plugins.probe"] = show_name(probe_mode_names, plugins.probe);
  all["plugins.probe_timeout"] = show(ServerSettings::Seconds(plugins.probe_timeout));
  all["plugins.tune"] = show(plugins.tune);

  all["server.host"] = show(server.host);
  all["server.port"] = show(server.port);
  all["server.api_key"] = show(server.api_keys);
  all["server.allowed_hosts"] = show(server.allowed_hosts);
  all["server.cors_origins"] = show(server.cors_origins);
  all["server.models"] = show(server.models);
  all["server.models_dir"] = show_unless_empty(server.models_dir);
  all["server.memory_budget"] = show(server.memory_budget);
  all["server.unload_after"] = show(server.unload_after);
  all["server.max_queued_requests"] = show(server.max_queued_requests);
  all["server.max_connections"] = show(server.max_connections);
  all["server.max_requests_per_minute"] = show(server.max_requests_per_minute);
  all["server.max_body_size"] = show(server.max_body_size);
  all["server.request_timeout"] = show(server.request_timeout);
  all["server.stall_timeout"] = show(server.stall_timeout);
  all["server.header_timeout"] = show(server.header_timeout);
  all["server.io_timeout"] = show(server.io_timeout);
  all["server.heartbeat"] = show(server.heartbeat);
  all["server.drain_timeout"] = show(server.drain_timeout);
  all["server.log_format"] = show_name(log_format_names, server.log_format);
  all["server.log_prompts"] = show(server.log_prompts);
  all["server.decision_system"] = show(server.decisions.system);
  all["server.decision_closing"] = show(server.decisions.closing);
  all["server.decision_temperature"] = show(server.decisions.temperature);
  return all;
}

}  // namespace

std::vector<SettingValue> setting_values(const Settings& settings, std::string_view key) {
  if (auto found = all_values(settings).extract(key)) return std::move(found.mapped());
  if (key.starts_with("backends.options") || key.starts_with("backends.place")) {
    fail(ErrorKind::unsupported, "{} is a table or a part of one, and cannot be read back", key);
  }
  std::vector<std::string_view> names;
  for (const SettingKey& known : all_keys()) names.push_back(known.name);
  ConfigValue{.key = std::string(key), .origin = "reading a setting"}.reject_key(names);
}

}  // namespace tenon
