#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/model/model.hpp"
#include "core/runtime/placement.hpp"
#include "core/support/log.hpp"
#include "loaders/config/adapter_settings.hpp"
#include "loaders/config/server_settings.hpp"

namespace tenon {

/// A plugin or a group as the user wrote it, perhaps with a device: "cpu", "cuda:1". Only the
/// plugin registry can tell whether there is one of that name.
struct BackendName {
  std::string name;
  std::optional<uint32_t> device;
  std::string origin;  ///< Where it was written: "tenon.toml:3", "--backend", "TENON_BACKEND".
};

/// A [[backends.place]] table: a PlacementRule whose backend is still a name.
struct BackendRule {
  PlacementRule nodes;  ///< Without its device.
  BackendName backend;
};

struct PluginOptions {
  BackendOptions values;
  std::string origin;
};

/// [backends.split]: an ExpertSplit whose devices are still names.
struct SplitSettings {
  std::vector<BackendName> backends;  ///< The faster and the slower.
  std::filesystem::path profile;
  double speed_ratio = 8;
  std::string origin;  ///< Empty if none of its keys is set.
};

struct BackendSettings {
  std::vector<BackendName> prefer;  ///< If empty, every plugin with a priority above 0.
  bool prefer_overridden = false;   ///< A flag or a variable set `prefer` after the rules.
  std::vector<BackendName> deny;
  Precision min_precision = Precision::int8;
  std::map<std::string, PluginOptions> options;  ///< By the name of a plugin or a group.
  std::vector<BackendRule> rules;
  SplitSettings split;
};

enum class ProbeMode { spawn, in_process };

struct PluginSettings {
  std::vector<std::filesystem::path> paths;  ///< Absolute, and searched before any other folder.
  std::filesystem::path system_dir = "/usr/local/lib/tenon/plugins";
  ProbeMode probe = ProbeMode::spawn;
  std::chrono::milliseconds probe_timeout{30'000};
  bool tune = true;
};

/// When a model's vision encoder is loaded.
enum class VisionMode { lazy, preload, off };
inline constexpr std::array<std::string_view, 3> vision_mode_names{"lazy", "preload", "off"};

struct VisionSettings {
  VisionMode mode = VisionMode::lazy;
  std::filesystem::path mmproj;   ///< Empty for the model's own encoder.
  uint32_t max_image_tokens = 0;  ///< 0 for the model's own limit.
};

/// Everything that a file, a variable or a flag can set. docs/configuration.md lists the keys.
struct Settings {
  uint32_t threads = 0;  ///< 0 for one on each core.
  ModelOptions model;
  bool count_experts = false;  ///< A profile counts the choices of experts on every device.
  std::vector<AdapterSource> adapters;
  VisionSettings vision;
  std::string draft_model;                  ///< Empty for none.
  std::vector<std::filesystem::path> pins;  ///< If there are any, only what they pin is loaded.
  std::optional<LogLevel> log_level;  ///< By default, `info` for the server's log, else `warning`.
  BackendSettings backends;
  PluginSettings plugins;
  ServerSettings server;
  std::vector<std::filesystem::path> config_files;  ///< Those that were read. Absolute.
  std::filesystem::path found_file;  ///< Absolute, if one was read from the current folder.
};

struct ConfigFile {
  std::filesystem::path path;
  bool is_only_found = false;  ///< In the current folder, so it may set only harmless keys.
};

/// The files to read, in order: `given` (by --config), else TENON_CONFIG, else whichever exist of
/// tenon/tenon.toml in the user's config folder and tenon.toml in the current one.
std::vector<ConfigFile> find_config_files(const std::optional<std::filesystem::path>& given = {});

/// Says that a file in the current folder was read, if one was.
void name_found_file(const Settings& settings, const Log& log);

/// Each of these three overrides what `settings` holds, and leaves it alone if it fails. A bad key
/// or value fails as `invalid_argument`, and says where it was written.
void apply_config_file(Settings& settings, const ConfigFile& file);

/// The TENON_* variables. One that is empty counts as unset.
void apply_environment(Settings& settings);

/// `key` is spelled as in a file: "kv_type", "backends.deny", "backends.options.cpu.KEY". "backend"
/// is short for "backends.prefer". Names are separated by commas, and folders by colons. The rules
/// of "backends.place" are a TOML array of inline tables. `origin` is for messages: "--kv-type".
void apply_setting(Settings& settings, std::string_view key, std::string_view value,
                   std::string_view origin);

}  // namespace tenon
