#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/engine/model/model_options.hpp"
#include "core/graph/retention.hpp"

namespace tenon {

/// How many places a sequence may mark, where its windows and recurrent states stay cached.
inline constexpr size_t checkpoints_per_sequence = 2;

/// What the host keeps for each cached page: its prefix cache node and its rank.
inline constexpr uint64_t page_bookkeeping_bytes = 512;

/// The pages of one group of layers.
struct PageBudget {
  Retention retention;
  uint32_t reserved = 0;  ///< Those that it is sure to get.
  uint32_t spare = 0;     ///< The most that it may borrow beyond them, while memory is spare.

  uint32_t limit() const { return reserved + spare; }

  /// The most pages that a sequence of `tokens` holds while it computes `rows` at a time.
  size_t peak(size_t tokens, size_t rows) const;
};

/// Sizes each group, so that the longest sequence always fits by itself, and fails if the options
/// rule that out. Their defaults must be filled in.
std::vector<PageBudget> budget_pages(std::span<const Retention> groups,
                                     const ModelOptions& options);

/// The most rows of one sequence that a step can have: a small cache may not hold a whole step.
uint32_t largest_chunk(std::span<const PageBudget> budgets, const ModelOptions& options);

std::vector<uint32_t> reserved_pages(std::span<const PageBudget> budgets);

}  // namespace tenon
