#include "loaders/files/sentence_modules.hpp"

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "loaders/files/file.hpp"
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
  SentenceModules modules;
  for (const nlohmann::json& module : parse_json(read_text_file(source, max_list_bytes), source)) {
    const std::string type = member(module, "type", source);
    if (type.ends_with(".Transformer")) continue;
    const bool pools = type.ends_with(".Pooling");
    if (!pools && !type.ends_with(".Normalize"))
      fail(ErrorKind::unsupported, "{}: there is no support for the module {}", source, type);
    const auto config =
        folder / std::filesystem::path(member(module, "path", source)).filename() / "config.json";
    if (pools) {
      modules.pooling_config = config;
    } else if (!modules.pooling_config.empty()) {  // Before pooling it has no vector to act on.
      modules.normalize_config = config;
    }
  }
  if (modules.pooling_config.empty())
    fail(ErrorKind::invalid_file, "{} lists no Pooling module", source);
  return modules;
}

}  // namespace tenon
