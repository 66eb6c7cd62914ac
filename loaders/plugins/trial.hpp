// A timed comparison of backends that should give the same bits.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/runtime/backend.hpp"
#include "loaders/plugins/manifest.hpp"

namespace tenon {

struct TrialResult {
  enum class Kind : uint8_t {
    timed,
    noisy,       ///< The times say nothing, so the first entrant wins.
    other_bits,  ///< The entrants' results differ, so the plainest wins.
  };

  Kind kind = Kind::noisy;
  size_t winner = 0;
  double speedup = 1;  ///< Over the slowest entrant.
};

/// From each entrant's time in each round. The first wins unless another is clearly faster.
TrialResult judge_times(std::span<const std::vector<double>> seconds);

/// The backends take turns at a step on their first devices, for about a fifth of a second.
/// `plainest` is the one to trust if their results differ.
TrialResult run_trial(std::span<const std::shared_ptr<Backend>> backends, Phase phase,
                      size_t plainest);

}  // namespace tenon
