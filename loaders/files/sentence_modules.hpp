#pragma once

#include <filesystem>
#include <optional>

namespace tenon {

/// The steps that sentence-transformers runs after the model, by the config.json of each.
struct SentenceModules {
  std::filesystem::path pooling_config;
  std::optional<std::filesystem::path> normalize_config;  ///< The file itself need not exist.
};

/// Nothing if `folder` has no modules.json. Fails for any module but pooling and normalization.
std::optional<SentenceModules> read_sentence_modules(const std::filesystem::path& folder);

}  // namespace tenon
