#pragma once

#include <vector>

#include "core/models/checkpoint.hpp"

namespace tenon {

/// The radians that each rotated pair turns per position, with the model's scaling applied.
std::vector<float> rope_frequencies(const RopeConfig& rope);

}  // namespace tenon
