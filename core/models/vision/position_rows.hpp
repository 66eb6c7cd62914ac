#pragma once

#include <vector>

#include "core/models/vision/vision_family.hpp"

namespace tenon {

/// A row for each patch, for the tower's input `ports::positions`.
std::vector<float> position_rows(const Checkpoint& encoder, const PatchGrid& grid);

}  // namespace tenon
