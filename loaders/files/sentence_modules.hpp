#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace tenon {

/// The steps that sentence-transformers runs after the model, by the config.json of each.
struct SentenceModules {
  std::optional<std::filesystem::path> pooling_config;
  std::vector<std::filesystem::path> dense_configs;       ///< Each lies beside its weights.
  std::optional<std::filesystem::path> normalize_config;  ///< The file itself need not exist.
  std::optional<std::filesystem::path> logit_score_config;
  bool is_cross_encoder = false;  ///< Only a reranker may have no pooling.
};

/// Nothing if `folder` has no modules.json. Fails for any other module, or order of them.
std::optional<SentenceModules> read_sentence_modules(const std::filesystem::path& folder);

}  // namespace tenon
