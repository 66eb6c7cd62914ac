#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "core/models/family.hpp"

namespace tenon {

/// What config.json says about some of the biases.
struct BiasRule {
  BiasFlag flag;
  bool expected = false;
};

/// What a config.json says.
struct HfConfig {
  ModelConfig model;
  std::optional<bool> tied;  ///< If it is empty, the weights decide.
  std::vector<BiasRule> biases;
  uint32_t draft_layers = 0;  ///< They may follow the model's own, and draft further tokens (MTP).
};

/// `embedding` is what the folder's sentence-transformers files say, if it has any.
HfConfig read_hf_config(const std::filesystem::path& path,
                        const std::optional<EmbeddingConfig>& embedding = {});

}  // namespace tenon
