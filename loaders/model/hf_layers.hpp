#pragma once

#include <string_view>

#include "core/models/layer_pattern.hpp"
#include "loaders/metadata/config_reader.hpp"

namespace tenon {

// The layer types of config.json.
inline constexpr std::string_view full_attention = "full_attention";
inline constexpr std::string_view sliding_attention = "sliding_attention";
inline constexpr std::string_view linear_attention = "linear_attention";

/// Gives each layer its window or its linear attention, by `layer_types` or else by `pattern`.
void read_layer_types(const ConfigReader& settings, const LayerPattern& pattern,
                      ModelConfig& model);

}  // namespace tenon
