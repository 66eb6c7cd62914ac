#include "loaders/model/pooling_config.hpp"

#include <array>

#include "core/support/error.hpp"
#include "loaders/files/file.hpp"
#include "loaders/files/sentence_modules.hpp"
#include "loaders/model/common_config.hpp"

namespace tenon {
namespace {

using Pooling = EmbeddingConfig::Pooling;

struct Mode {
  std::string_view name;
  std::string_view flag;  ///< Older files have one for each mode.
  Pooling pooling;
};

constexpr auto modes = std::to_array<Mode>({
    {"mean", "pooling_mode_mean_tokens", Pooling::mean},
    {"cls", "pooling_mode_cls_token", Pooling::first},
    {"lasttoken", "pooling_mode_lasttoken", Pooling::last},
});

Pooling read_mode(const ConfigReader& settings) {
  if (const auto name = settings.text("pooling_mode")) {
    return choose(settings, "pooling_mode", *name, modes, &Mode::name).pooling;
  }
  std::optional<Pooling> found;
  for (const std::string& key : settings.keys()) {
    if (!key.starts_with("pooling_mode_") || settings.flag(key) != true) continue;
    if (found) settings.refuse(key, "there is no support for two kinds of pooling at once");
    found = choose(settings, key, key, modes, &Mode::flag).pooling;
  }
  if (!found) fail(ErrorKind::invalid_file, "{} names no pooling mode", settings.source());
  return *found;
}

/// A Normalize module can be pointed at other values than the pooled vector.
void check_normalize(const std::filesystem::path& config) {
  if (!is_present(config)) return;
  const ConfigReader settings = ConfigReader::from_json_file(config);
  for (const char* key : {"module_input_name", "module_output_name"}) {
    if (const auto name = settings.text(key); name && name != "sentence_embedding")
      settings.refuse(key, "only sentence_embedding can be normalized");
  }
}

}  // namespace

std::optional<EmbeddingConfig> read_pooling_config(const std::filesystem::path& folder) {
  const std::optional<SentenceModules> modules = read_sentence_modules(folder);
  if (!modules) return std::nullopt;
  if (modules->normalize_config) check_normalize(*modules->normalize_config);
  return EmbeddingConfig{read_mode(ConfigReader::from_json_file(modules->pooling_config)),
                         modules->normalize_config.has_value()};
}

}  // namespace tenon
