#pragma once

#include "core/models/model_config.hpp"
#include "loaders/metadata/config_reader.hpp"

namespace tenon {

/// Reads RoPE from any of its three spellings: `rope_theta` beside `rope_scaling`, one
/// `rope_parameters` object, or one per layer type. `model` has its heads, context and windows.
void read_hf_rope(const ConfigReader& config, ModelConfig& model);

}  // namespace tenon
