#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <tenon/abi/step.h>

#include "core/graph/retention.hpp"
#include "core/runtime/image_span.hpp"
#include "core/support/token.hpp"

namespace tenon {

/// A sequence's page ids in each group of layers.
using PageTables = std::array<std::span<const uint32_t>, max_page_groups>;

/// For callers that keep every page in every group.
inline PageTables in_all_groups(std::span<const uint32_t> pages) {
  PageTables tables;
  tables.fill(pages);
  return tables;
}

/// The rows that one sequence adds to a step.
struct Chunk {
  std::span<const TokenId> tokens;
  uint32_t first_position = 0;
  PageTables pages;                     ///< Through its last row.
  uint32_t outputs = 0;                 ///< How many of the last rows need logits.
  uint32_t adapter = 0;                 ///< From 1; 0 for none.
  std::optional<uint32_t> resume_page;  ///< Holds its recurrent state, if its table does not.
  bool long_rope = false;  ///< Its rows, like the keys in its pages, take LongRoPE's long factors.
  bool argmax_only = false;  ///< Its outputs need no logits. Only for a Model that has_argmax().
  std::span<const ImageSpan> images;  ///< All of its sequence's, in order.
  uint32_t second_text = 0;  ///< If not 0, the positions from this one on have token type 1.

  /// The tokens before its own, for a graph's lookups. They may lie in two pieces.
  std::array<std::span<const TokenId>, 2> earlier;
};

/// Builds the ABI's step descriptor, without allocating.
class StepBuilder {
 public:
  StepBuilder(const tenon_limits& limits, std::span<const Retention> groups);

  /// Fails if the chunks exceed the limits. The result borrows their page tables, and is valid
  /// until the next call.
  const tenon_step& build(std::span<const Chunk> chunks);

 private:
  void append(const Chunk& chunk);
  void append_row(const Chunk& chunk, uint32_t position);

  tenon_limits limits_;
  uint32_t page_groups_;
  size_t recurrent_group_;  ///< Past the last, if there is none.
  std::vector<uint32_t> tokens_;
  std::vector<uint32_t> positions_;
  std::vector<uint32_t> row_offsets_;
  std::vector<uint32_t> output_rows_;
  std::vector<const uint32_t*> page_tables_;
  std::vector<uint32_t> adapters_;
  std::vector<uint32_t> resume_pages_;
  std::vector<uint32_t> span_ends_;
  std::vector<uint32_t> coordinates_;
  std::vector<uint32_t> supplied_;
  tenon_step step_{};
};

}  // namespace tenon
