#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tenon {

/// The LoRA delta of one matrix: `up * down`. Both are row-major.
struct Delta {
  size_t rank = 0;
  std::vector<float> up;    ///< outputs x rank.
  std::vector<float> down;  ///< rank x inputs.
};

/// How LoRA adapters are merged: linearly, by SLERP, or by TIES.
struct MergeRule {
  enum class Method { linear, slerp, ties };

  Method method = Method::linear;
  std::vector<double> weights;  ///< For each delta. SLERP's second is its position t.
  double density = 1;           ///< Of TIES: the share of each delta that is kept.
  size_t rank = 0;              ///< Of the result.
};

struct MergedDelta {
  Delta delta;
  double squared_norm = 0;   ///< Of the exact result.
  double squared_error = 0;  ///< Of what the truncation to the rank loses.
};

/// Merges deltas that have one shape, and any ranks.
MergedDelta merge_deltas(std::span<const Delta> deltas, const MergeRule& rule);

}  // namespace tenon
