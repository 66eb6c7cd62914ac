#include "loaders/config/settings.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/support/environment.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"
#include "loaders/config/backend_settings.hpp"
#include "loaders/config/found_file.hpp"
#include "loaders/config/keys.hpp"
#include "loaders/config/toml_file.hpp"
#include "loaders/config/user_folders.hpp"
#include "loaders/files/file.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view file_name = "tenon.toml";
constexpr std::string_view options_prefix = "backends.options.";

fs::path plugin_folder(const ConfigValue& item, const Assignment& a) {
  if (item.string().empty()) item.reject("a folder");
  return a.path(item.text);
}

std::vector<std::string_view> key_names();

void assign_prefer(const Assignment& a) {
  a.settings.backends.prefer = read_backend_names(a.value);
  a.settings.backends.prefer_overridden = a.file == nullptr;
  if (a.file == nullptr && a.settings.backends.prefer.empty()) a.value.reject("at least one name");
}

void assign_deny(const Assignment& a) {
  // A file that was only found cannot lift the user's own denials.
  std::vector<BackendName>& denied = a.settings.backends.deny;
  if (a.file == nullptr || !a.file->is_only_found) denied.clear();
  for (BackendName& name : read_backend_names(a.value)) denied.push_back(std::move(name));
  for (const ConfigValue& item : a.value.list()) {
    if (item.text.find(':') != std::string::npos) item.reject("a whole plugin or group");
  }
}

void assign_min_precision(const Assignment& a) {
  using enum Precision;
  a.settings.backends.min_precision =
      a.one_of<Precision>(std::array{name_of(int8), name_of(bf16), name_of(f16), name_of(f32)});
}

void assign_option(Settings& settings, std::string_view plugin, std::string_view key,
                   const ConfigValue& value) {
  PluginOptions& options = settings.backends.options[std::string(plugin)];
  options.values[std::string(key)] = value.scalar();
  if (options.origin.empty()) options.origin = value.origin;
}

void assign_options(const Assignment& a) {
  for (const ConfigValue& plugin : a.value.members()) {
    for (const ConfigValue& option : plugin.members()) {
      assign_option(a.settings, plugin.name, option.name, option);
    }
  }
}

/// Outside a file, the rules are text: [{ops = ["norm"], backend = "cpu"}].
void assign_rules(const Assignment& a) {
  const bool is_text = a.value.type == ConfigValue::Type::untyped;
  const ConfigValue rules =
      is_text && trim(a.value.text).starts_with('[') ? parse_toml_value(a.value) : a.value;
  if (rules.type != ConfigValue::Type::array) {
    rules.reject(R"(a list of tables: [[backends.place]] in a file, or [{backend = "cpu"}])");
  }
  a.settings.backends.rules.clear();
  for (const ConfigValue& table : rules.children) {
    a.settings.backends.rules.push_back(read_backend_rule(table, key_names()));
  }
  if (is_text) a.settings.backends.prefer_overridden = false;
}

SplitSettings& split_of(const Assignment& a) {
  SplitSettings& split = a.settings.backends.split;
  if (split.origin.empty()) split.origin = a.value.origin;
  return split;
}

void assign_split_backends(const Assignment& a) {
  split_of(a).backends = read_backend_names(a.value);
  if (split_of(a).backends.size() != 2) a.value.reject("two backends, the faster first");
}

void assign_split_profile(const Assignment& a) {
  if (a.value.string().empty()) a.value.reject("a file");
  split_of(a).profile = a.path(a.value.text);
}

/// Search paths add up, and the latest come first.
void assign_plugin_paths(const Assignment& a) {
  std::vector<fs::path>& paths = a.settings.plugins.paths;
  auto place = paths.begin();
  for (const ConfigValue& item : a.value.list(':')) {
    place = std::next(paths.insert(place, plugin_folder(item, a)));
  }
}

void assign_probe_timeout(const Assignment& a) {
  a.settings.plugins.probe_timeout =
      std::chrono::milliseconds(std::llround(1000 * a.value.number(0.001, 3600)));
}

constexpr std::array runtime_keys{
    SettingKey{"threads", "TENON_THREADS",
               [](const Assignment& a) { a.settings.threads = a.count(0, max_threads); }},
    SettingKey{
        "log_level", "TENON_LOG_LEVEL",
        [](const Assignment& a) { a.settings.log_level = a.one_of<LogLevel>(log_level_names); }},
    SettingKey{"backends.prefer", "TENON_BACKEND", assign_prefer},
    SettingKey{"backends.deny", "TENON_BACKEND_DENY", assign_deny},
    SettingKey{"backends.min_precision", "TENON_MIN_PRECISION", assign_min_precision},
    SettingKey{"backends.options", nullptr, assign_options},
    SettingKey{"backends.place", nullptr, assign_rules},
    SettingKey{"backends.split.backends", nullptr, assign_split_backends},
    SettingKey{"backends.split.profile", nullptr, assign_split_profile},
    SettingKey{"backends.split.speed_ratio", nullptr,
               [](const Assignment& a) { split_of(a).speed_ratio = a.value.number(1, 1000); }},
    SettingKey{"plugins.paths", "TENON_PLUGIN_PATH", assign_plugin_paths},
    SettingKey{
        "plugins.system_dir", "TENON_PLUGIN_SYSTEM_DIR",
        [](const Assignment& a) { a.settings.plugins.system_dir = plugin_folder(a.value, a); }},
    SettingKey{"plugins.probe", "TENON_PLUGIN_PROBE",
               [](const Assignment& a) {
                 a.settings.plugins.probe = a.one_of<ProbeMode>(probe_mode_names);
               }},
    SettingKey{"plugins.probe_timeout", "TENON_PLUGIN_PROBE_TIMEOUT", assign_probe_timeout},
    SettingKey{"plugins.tune", "TENON_PLUGIN_TUNE",
               [](const Assignment& a) { a.settings.plugins.tune = a.value.boolean(); }},
};

constexpr std::array<std::string_view, 4> sections{"backends", "backends.split", "plugins",
                                                   "server"};

std::vector<std::string_view> key_names() {
  std::vector<std::string_view> names(rule_keys.begin(), rule_keys.end());
  for (const SettingKey& key : all_keys()) names.push_back(key.name);
  return names;
}

[[noreturn]] void reject_key(const ConfigValue& value) {
  const bool is_table = value.type == ConfigValue::Type::table;
  // What the flag is called, and so a likely guess at the key.
  if (value.name == "backend" && !is_table) {
    value.reject_key(std::array<std::string_view, 1>{"backends.prefer"});
  }
  std::vector<std::string_view> names(sections.begin(), sections.end());
  if (!is_table) names.clear();
  for (const SettingKey& key : all_keys()) names.push_back(key.name);
  value.reject_key(names);
}

void assign(Settings& settings, const ConfigValue& value, const ConfigFile* file) {
  if (const auto key = std::ranges::find(all_keys(), value.key, &SettingKey::name);
      key != all_keys().end()) {
    if (file != nullptr && file->is_only_found && !is_harmless_key(key->name)) {
      fail(ErrorKind::invalid_argument,
           "{}: {} can expose, load or fetch something, so a file that was only found in the "
           "current "
           "folder may not set it; if you trust the file, pass it with --config {}",
           value.origin, value.key, file->path.string());
    }
    key->assign({settings, value, file});
  } else if (file != nullptr && std::ranges::count(sections, value.key) != 0) {
    for (const ConfigValue& member : value.members()) assign(settings, member, file);
  } else {
    reject_key(value);
  }
}

void assign_text(Settings& settings, std::string_view key, std::string_view text,
                 std::string_view origin) {
  const ConfigValue value{.key = std::string(key == "backend" ? "backends.prefer" : key),
                          .origin = std::string(origin),
                          .text = std::string(text)};
  if (!key.starts_with(options_prefix)) return assign(settings, value, nullptr);

  const std::string_view rest = key.substr(options_prefix.size());
  const size_t dot = rest.find('.');
  if (dot == 0 || dot == std::string_view::npos || dot + 1 == rest.size()) {
    value.reject_key(std::array<std::string_view, 1>{"backends.options.PLUGIN.OPTION"});
  }
  assign_option(settings, rest.substr(0, dot), rest.substr(dot + 1), value);
}

}  // namespace

std::span<const SettingKey> all_keys() {
  static const std::vector<SettingKey> all = [] {
    std::vector<SettingKey> list(runtime_keys.begin(), runtime_keys.end());
    list.insert(list.end(), model_keys().begin(), model_keys().end());
    list.insert(list.end(), server_keys().begin(), server_keys().end());
    return list;
  }();
  return all;
}

fs::path Assignment::path(const std::string& text) const {
  const std::optional<std::string> home = read_variable("HOME");
  if (home && text.starts_with("~/")) return fs::absolute(*home + text.substr(1));
  return fs::absolute(file != nullptr ? file->path.parent_path() / text : fs::path(text));
}

std::vector<ConfigFile> find_config_files(const std::optional<fs::path>& given) {
  if (given) return {{*given}};
  if (const auto named = read_variable("TENON_CONFIG")) return {{*named}};

  std::vector<ConfigFile> files;
  const std::optional<fs::path> folder = user_folder(UserFolder::config);
  if (folder && is_present(*folder / file_name)) files.push_back({*folder / file_name});
  std::error_code ignored;
  if (is_present(file_name) &&
      (files.empty() || !fs::equivalent(file_name, files.front().path, ignored))) {
    files.push_back({file_name, true});
  }
  return files;
}

void name_found_file(const Settings& settings, const Log& log) {
  if (settings.found_file.empty()) return;
  log.warn("using the settings in {}, which is in the current folder",
           settings.found_file.string());
}

void apply_config_file(Settings& settings, const ConfigFile& file) {
  if (file.path == "/dev/null") return;  // The customary way to ask for no file at all.
  const ConfigValue root = read_toml_file(file.path);
  Settings changed = settings;
  for (const ConfigValue& value : root.members()) assign(changed, value, &file);
  if (file.is_only_found) changed.found_file = fs::absolute(file.path);
  changed.config_files.push_back(fs::absolute(file.path));
  settings = std::move(changed);
}

void apply_environment(Settings& settings) {
  Settings changed = settings;
  for (const SettingKey& key : all_keys()) {
    if (key.variable == nullptr) continue;
    if (const auto text = read_variable(key.variable)) {
      assign_text(changed, key.name, *text, key.variable);
    }
  }
  settings = std::move(changed);
}

void apply_setting(Settings& settings, std::string_view key, std::string_view value,
                   std::string_view origin) {
  Settings changed = settings;
  assign_text(changed, key, value, origin);
  settings = std::move(changed);
}

}  // namespace tenon
