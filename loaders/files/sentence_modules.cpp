#include "loaders/files/sentence_modules.hpp"

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "loaders/files/file.hpp"
#include "loaders/files/json_field.hpp"
#include "loaders/files/json_file.hpp"

namespace tenon {
namespace {

constexpr size_t max_list_bytes = 1 << 20;

std::string member(const nlohmann::json& module, const char* key, const std::string& source) {
  if (module.is_object() && module.contains(key) && module[key].is_string()) return module[key];
  fail(ErrorKind::invalid_file, "{}: each module must be an object with a \"{}\"", source, key);
}

}  // namespace

std::optional<SentenceModules> read_sentence_modules(const std::filesystem::path& folder) {
  const std::string source = (folder / "modules.json").string();
  if (!is_present(source)) return std::nullopt;
  const JsonDocument model(folder / "config_sentence_transformers.json");
  SentenceModules modules{.is_cross_encoder =
                              model["model_type"].find<std::string_view>() == "CrossEncoder"};
  for (const nlohmann::json& module : parse_json(read_text_file(source, max_list_bytes), source)) {
    const std::string type = member(module, "type", source);
    if (type.ends_with(".Transformer")) continue;
    const auto config = [&] {
      return folder / std::filesystem::path(member(module, "path", source)).filename() /
             "config.json";
    };
    const bool is_pooled = modules.pooling_config.has_value();
    if (type.ends_with(".Pooling") && !modules.logit_score_config) {
      modules.pooling_config = config();
    } else if (type.ends_with(".Normalize")) {
      if (is_pooled)
        modules.normalize_config = config();  // Before that, it has no vector to act on.
    } else if (type.ends_with(".Dense") && is_pooled && !modules.normalize_config) {
      modules.dense_configs.push_back(config());
    } else if (type.ends_with(".LogitScore") && !is_pooled) {
      modules.logit_score_config = config();
      modules.is_cross_encoder = true;
    } else {
      fail(ErrorKind::unsupported, "{}: there is no support for the module {} in that place",
           source, type);
    }
  }
  if (!modules.pooling_config && !modules.is_cross_encoder)
    fail(ErrorKind::invalid_file, "{} lists no Pooling module", source);
  return modules;
}

}  // namespace tenon
