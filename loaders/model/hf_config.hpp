#pragma once

#include <filesystem>
#include <optional>

#include "core/models/checkpoint.hpp"
#include "core/support/log.hpp"
#include "loaders/model/family_table.hpp"

namespace tenon {

/// What a config.json says. Where the optional fields are empty, the weights decide.
struct HfConfig {
  ModelConfig model;
  NamingScheme naming;
  std::optional<bool> tied;
  std::optional<bool> attention_bias;
  std::optional<bool> mlp_bias;
};

HfConfig read_hf_config(const std::filesystem::path& path, const Log& log);

}  // namespace tenon
