#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

#include "math.hpp"

namespace tenon::cpu {

inline constexpr float masked_score = -std::numeric_limits<float>::infinity();

/// The running statistics of an online softmax, which go with an unnormalized weighted sum of
/// values.
struct OnlineSoftmax {
  float max_score = masked_score;
  float sum_exp = 0;  ///< The sum of e^(score - max_score).

  /// Merges the next KV block, rescaling both sides to their common maximum.
  void merge(float* sums, OnlineSoftmax block, const float* block_sums, size_t width) {
    const float new_max = std::max(max_score, block.max_score);
    const float earlier = exp(max_score - new_max);
    const float later = exp(block.max_score - new_max);
    max_score = new_max;
    sum_exp = std::fma(block.sum_exp, later, sum_exp * earlier);
    for (size_t at = 0; at < width; at += lanes) {
      store(sums + at, fma(load(block_sums + at), splat(later), load(sums + at) * earlier));
    }
  }
};

}  // namespace tenon::cpu
