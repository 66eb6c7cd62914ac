#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/engine/cache/page_pool.hpp"
#include "core/engine/cache/page_table.hpp"

namespace tenon {

/// The paged KV cache with automatic prefix caching. It allocates the pages (blocks) of every group
/// of layers, and keeps full ones by their content hash for later sequences with the same prefix.
class CacheManager {
 public:
  CacheManager(std::span<const PageBudget> budgets, const GrowPages& grow);
  CacheManager(const CacheManager&) = delete;
  CacheManager& operator=(const CacheManager&) = delete;

  /// Gives an empty table the longest start of `tokens` that every group can go on from, and
  /// returns its length.
  uint32_t reuse_prefix(PageTable& table, std::span<const TokenId> tokens);

  /// Notes that a sequence has started from what `reuse_prefix` gave it.
  void count_resume(PageTable& table);

  /// Whether `allocate` would succeed once the tables that are `leaving` had been released.
  bool could_allocate(const PageTable& table, size_t tokens,
                      std::span<const PageTable* const> leaving);

  bool can_hold(size_t group, size_t pages) { return pools_[group].can_hold(pages); }

  /// Gives the full-attention groups the pages for `tokens`. If one cannot, nothing changes.
  bool allocate(PageTable& table, size_t tokens);

  /// Gives the sliding-window and recurrent groups the pages for computing the positions [first,
  /// end), or changes nothing.
  bool allocate_for_step(PageTable& table, size_t first, size_t end);

  /// After a step: shares the pages that are now full, and lets go of those that are behind.
  void advance(PageTable& table, std::span<const TokenId> computed);

  /// Lets the positions from `first` on be rolled back, by keeping the recurrent state before them.
  /// False if there is no page for that.
  bool begin_draft(PageTable& table, size_t first);

  /// Keeps the state that a draft left, or else restores the earlier one. Lets go of the pages that
  /// lie beyond `tokens`.
  void end_draft(PageTable& table, size_t tokens, bool keeps_state);

  void release(PageTable& table);

  /// Forgets every prefix. Every table must have been released.
  void clear();

  PageCounts counts(size_t group) const { return pools_[group].counts(); }
  size_t prefix_count() const { return prefixes_.size(); }

 private:
  bool has_states() const { return state_group_ < pools_.size(); }
  const Retention& retention(size_t group) const { return budgets_[group].retention; }

  /// Whether a group has no page for `index` yet, but should compute one.
  bool needs_page(const PageTable& table, size_t group, size_t index, size_t first,
                  size_t end) const;

  /// Shares the pages of a group that are needed to go on after `boundary` full pages.
  void publish_checkpoint(PageTable& table, size_t group, size_t boundary);

  void set_checkpoint_priority(const PageTable& table, size_t boundary);
  void rank_states(const PageTable& table);
  void drop_after(PageTable& table, size_t group, size_t count);

  std::span<const PageBudget> budgets_;
  PrefixCache prefixes_;
  std::vector<PagePool> pools_;
  size_t state_group_;  ///< That of the recurrent layers, or past the last.
  size_t full_group_;   ///< That of the layers with full attention, or past the last.
};

}  // namespace tenon
