#pragma once

#include <string_view>

#include "core/models/model_config.hpp"
#include "loaders/metadata/config_reader.hpp"

namespace tenon {

// The layer types of config.json.
inline constexpr std::string_view full_attention = "full_attention";
inline constexpr std::string_view sliding_attention = "sliding_attention";
inline constexpr std::string_view linear_attention = "linear_attention";

/// Reads how the layers differ: their windows, their delta nets, and all that Gemma 4 varies.
/// `model` has the sizes that hold for the others.
void read_hf_layers(const ConfigReader& settings, ModelConfig& model);

}  // namespace tenon
