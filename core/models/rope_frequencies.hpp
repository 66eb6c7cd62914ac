#pragma once

#include <cstdint>
#include <vector>

#include "core/models/model_config.hpp"

namespace tenon {

/// The radians that each rotated pair turns per position, with the model's scaling applied.
/// `long_rope` picks LongRoPE's long factors, if there are any, over its short ones.
std::vector<float> rope_frequencies(const RopeConfig& rope, bool long_rope = false);

/// The first position whose logits come from LongRoPE's long factors: the original context.
/// UINT32_MAX in a model without LongRoPE.
uint32_t long_rope_start(const ModelConfig& model);

}  // namespace tenon
