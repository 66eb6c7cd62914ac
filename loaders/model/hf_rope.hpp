#pragma once

#include "core/models/family.hpp"
#include "loaders/metadata/config_reader.hpp"

namespace tenon {

/// Reads RoPE from any of its three spellings: `rope_theta` beside `rope_scaling`, one
/// `rope_parameters` object, or one per layer type. `model` has its heads, context and windows.
/// Also reads the family's fields that are in those objects.
void read_hf_rope(const ConfigReader& config, const ModelFamily& family, ModelConfig& model);

}  // namespace tenon
