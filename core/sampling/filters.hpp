#pragma once

#include <cstdint>
#include <span>

#include "core/sampling/sampler.hpp"

namespace tenon {

/// The steps that look at a whole row: temperature, top-k, top-p and min-p. Each filter keeps the
/// tokens above some cut, so finding the cuts is all there is to do, and nothing is sorted.
class Filters {
 public:
  Filters(const SamplingOptions& options, uint32_t vocabulary);

  /// Turns logits into weights in [0, 1], proportional to each token's chance. Needs a temperature
  /// above zero.
  void weigh(std::span<float> logits) const;

 private:
  float temperature_;
  size_t top_k_;  ///< 0 if it would keep everything.
  float top_p_;
  float min_p_;
};

}  // namespace tenon
