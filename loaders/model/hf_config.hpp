#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "core/models/model_config.hpp"

namespace tenon {

/// A setting that says whether the matrices of some roles have biases.
struct BiasRule {
  std::string_view key;
  std::vector<std::string_view> roles;
  bool expected = false;
};

/// What a config.json says.
struct HfConfig {
  ModelConfig model;
  std::optional<bool> tied;  ///< If it is empty, the weights decide.
  std::vector<BiasRule> biases;
};

/// `embedding` is what the folder's sentence-transformers files say, if it has any.
HfConfig read_hf_config(const std::filesystem::path& path,
                        const std::optional<EmbeddingConfig>& embedding = {});

}  // namespace tenon
