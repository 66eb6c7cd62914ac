#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/engine/cache/prefix_cache.hpp"
#include "core/engine/model/page_budget.hpp"
#include "core/runtime/step.hpp"

namespace tenon {

/// One sequence's block table: the pages of the paged KV cache that it holds, in each group of
/// layers. The CacheManager fills it.
struct PageTable {
  PageHashes hashes;
  bool uses_prefix_cache = true;  ///< If false, bypass the prefix cache.

  // Checkpoints, as numbers of full pages; 0 for none. A sliding window or a recurrent state can
  // resume only from where it was saved: here, where a later prompt is likely to branch off.
  size_t prompt_end = 0;
  size_t branch = 0;

  /// It is the first to reuse the checkpoint that it resumed from, so probably that chat's next
  /// turn.
  bool is_next_turn = false;

  std::array<std::vector<uint32_t>, max_page_groups> pages;
  size_t full_pages = 0;                 ///< How many of its first pages have been computed whole.
  std::vector<PrefixCache::Node*> path;  ///< The nodes of those pages, if it uses the cache.

  /// While a draft is computed: the page with the recurrent state to roll back to, if the table no
  /// longer has it, and the index that it had.
  std::optional<uint32_t> rollback_state;
  size_t rollback_index = 0;

  /// Whether the next page that it computes of its `tokens` is one of the `wanted` prefix. If so,
  /// it will also keep a checkpoint where the two diverge.
  bool promise_prefix(std::span<const TokenId> tokens, std::span<const PageHash> wanted) {
    if (!uses_prefix_cache || wanted.size() <= full_pages) return false;
    const std::span coming = hashes.of(tokens);
    if (coming.size() <= full_pages || coming[full_pages] != wanted[full_pages]) return false;
    if (branch <= full_pages) branch = std::ranges::mismatch(wanted, coming).in1 - wanted.begin();
    return true;
  }

  bool long_rope() const { return hashes.key().long_rope; }

  std::array<size_t, checkpoints_per_sequence> checkpoints() const { return {prompt_end, branch}; }

  PageTables view() const {
    PageTables tables;
    std::ranges::copy(pages, tables.begin());
    return tables;
  }
};

}  // namespace tenon
