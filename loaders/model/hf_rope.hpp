#pragma once

#include <string_view>

#include "core/models/checkpoint.hpp"
#include "core/support/log.hpp"
#include "loaders/metadata/config_reader.hpp"

namespace tenon {

// The layer types of config.json.
inline constexpr std::string_view full_attention = "full_attention";
inline constexpr std::string_view sliding_attention = "sliding_attention";

/// Reads RoPE from any of its three spellings: `rope_theta` beside `rope_scaling`, one
/// `rope_parameters` object, or one per layer type. `model` has its head size, context and windows.
RopeConfig read_hf_rope(const ConfigReader& config, const ModelConfig& model, const Log& log);

}  // namespace tenon
