#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tenon/tenon.hpp>

#include "core/support/sampling_options.hpp"
#include "host/cli/console.hpp"

// Each command is a function of plain options, in a file of its own. It throws if it fails.

namespace tenon::cli {

/// The flags that stand for settings. Their values stay text: the settings' own parser checks them.
struct SettingFlags {
  std::string config_file;
  std::vector<api::Setting> settings;
};

struct ModelFlags : SettingFlags {
  std::string name;
};

struct MediaPath {
  uint64_t kind;  ///< TENON_MEDIA_IMAGE or TENON_MEDIA_VIDEO.
  std::string path;
};

struct RunOptions {
  ModelFlags model;
  std::optional<std::string> prompt;
  std::vector<MediaPath> media;  ///< They go before the text of the first message.
  std::optional<std::string> system;
  bool raw = false;
  std::optional<uint32_t> max_tokens;
  SamplingOptions sampling;
  std::vector<std::string> stop_strings;
  bool json = false;
  std::string json_schema;  ///< A file, or the schema itself.
  std::optional<bool> thinking;
};
void run(const RunOptions& options, Console& console);

struct ServeOptions {
  SettingFlags flags;
  std::vector<std::string> models;  ///< If there are any, they replace those of the settings.
};
void serve(const ServeOptions& options, Console& console);

struct TokenizeOptions {
  ModelFlags model;
  std::string file;
  bool no_special = false;
};
void tokenize(const TokenizeOptions& options, Console& console);

struct LogitsOptions {
  ModelFlags model;
  std::vector<api::Token> ids;
  std::string out;
  std::optional<uint32_t> chunk;
};
void logits(const LogitsOptions& options, Console& console);

struct BenchOptions {
  ModelFlags model;
  uint32_t prompt = 512;
  uint32_t generate = 128;
  uint32_t depth = 0;
  uint32_t parallel = 1;
  uint32_t repeat = 3;
  bool profile = false;
  bool speculate = false;
  bool json = false;
};
void bench(const BenchOptions& options, Console& console);

struct PerplexityOptions {
  ModelFlags model;
  std::string file;
  std::optional<uint32_t> window;
  std::optional<uint32_t> max_tokens;
  std::optional<std::string> against;
  std::vector<api::Setting> against_settings;
  bool json = false;
};
void perplexity(const PerplexityOptions& options, Console& console);

struct RoutingOptions {
  ModelFlags model;
  std::string file;
  std::string out;
  std::optional<uint32_t> max_tokens;
};
void routing(const RoutingOptions& options, Console& console);

struct ExplainOptions {
  ModelFlags model;
  bool json = false;
};
void explain(const ExplainOptions& options, Console& console);

struct PluginListOptions {
  SettingFlags flags;
  bool json = false;
};
void plugin_list(const PluginListOptions& options, Console& console);

struct PluginCheckOptions {
  SettingFlags flags;
  std::string plugin;
  std::string filter;
  std::optional<uint64_t> seed;
  uint32_t device = 0;
  std::optional<std::string> model;
  std::optional<uint32_t> timeout_s;
};
void plugin_check(const PluginCheckOptions& options, Console& console);

struct PluginStoreOptions {
  SettingFlags flags;
  std::string plugin;  ///< A path to install, or a name to remove.
  bool system = false;
};
void plugin_install(const PluginStoreOptions& options, Console& console);
void plugin_remove(const PluginStoreOptions& options, Console& console);

}  // namespace tenon::cli
