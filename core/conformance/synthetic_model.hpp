#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/conformance/random.hpp"
#include "core/models/checkpoint.hpp"

namespace tenon::conformance {

struct ModelShape {
  std::string_view family;
  std::vector<std::string_view> encodings;  ///< The matrices take them in turn.
  uint32_t heads = 4;
  uint32_t head_dim = 64;
  uint32_t feed_forward = 512;
};

/// A model of two layers with random weights, in which every value stays near unit size.
Checkpoint make_checkpoint(const ModelShape& shape, Random& random);

}  // namespace tenon::conformance
