#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <tenon/abi/pool.h>
#include <tenon/abi/step.h>

#include "core/support/token.hpp"

namespace tenon {

inline constexpr uint32_t page_tokens = TENON_PAGE_TOKENS;

constexpr size_t pages_for(size_t tokens) { return (tokens + page_tokens - 1) / page_tokens; }

/// The rows that one sequence adds to a step.
struct Chunk {
  std::span<const TokenId> tokens;
  uint32_t first_position = 0;
  std::span<const uint32_t> pages;  ///< The sequence's page table, through its last row.
  uint32_t outputs = 0;             ///< How many of the last rows need logits.
};

/// Builds the ABI's step descriptor, without allocating.
class StepBuilder {
 public:
  explicit StepBuilder(const tenon_limits& limits);

  /// Fails if the chunks exceed the limits. The result borrows their page tables, and is valid
  /// until the next call.
  const tenon_step& build(std::span<const Chunk> chunks);

 private:
  void append(const Chunk& chunk);

  tenon_limits limits_;
  std::vector<uint32_t> tokens_;
  std::vector<uint32_t> positions_;
  std::vector<uint32_t> row_offsets_;
  std::vector<uint32_t> output_rows_;
  std::vector<const uint32_t*> page_tables_;
  tenon_step step_{};
};

}  // namespace tenon
