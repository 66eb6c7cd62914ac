#pragma once

#include <cstdint>
#include <vector>

#include "core/models/model_config.hpp"

namespace tenon {

/// The radians that each rotated pair turns per position, with the model's scaling applied. They
/// may depend on the `context` that the model is loaded with, but never on a sequence's own length.
std::vector<float> rope_frequencies(const RopeConfig& rope, uint32_t context);

}  // namespace tenon
