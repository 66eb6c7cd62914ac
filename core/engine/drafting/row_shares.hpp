#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenon {

struct RowLimits {
  uint32_t step = 0;     ///< Over all sequences. At least their number.
  uint32_t prompts = 0;  ///< Over all that have more than one row to compute.
  uint32_t chunk = 0;    ///< For one sequence.
};

/// Divides a step's rows among sequences, oldest first, that each have `pending` ones to compute.
/// Each that has just one gets it. Half of the rest go to the oldest prompt, so that none starves,
/// and the other half to the shortest, so that a question does not wait for somebody's book.
std::vector<uint32_t> share_rows(std::span<const uint32_t> pending, const RowLimits& limits);

}  // namespace tenon
