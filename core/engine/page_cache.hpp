#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/engine/page_budget.hpp"
#include "core/engine/page_pool.hpp"
#include "core/engine/request.hpp"
#include "core/runtime/step.hpp"

namespace tenon {

/// The pages that one sequence holds.
struct PageTable {
  uint32_t adapter = 0;
  bool long_rope = false;  ///< Its pages are computed with LongRoPE's long factors.
  bool shares = true;      ///< If false, bypass the prefix cache.
  std::string scope;       ///< Of all its pages.
  std::string end_user;    ///< If set, a narrower scope for those after `shared_pages`.
  size_t shared_pages = 0;

  // Checkpoints, as numbers of full pages; 0 for none. A sequence that can go on only from a window
  // or a state leaves those cached here, where another is likely to branch off, and at its end.
  size_t prompt_end = 0;
  size_t branch = 0;
  bool is_next_turn = false;  ///< It was the first to resume from the state that it started at.

  std::array<std::vector<uint32_t>, max_page_groups> pages;
  size_t full = 0;                      ///< How many of its first pages have been computed whole.
  std::vector<PrefixTree::Node*> path;  ///< Their nodes, if it shares.

  /// During a trial: the recurrent state that it started from, if its page had to make way.
  std::optional<uint32_t> state_before_trial;
  size_t trial_index = 0;  ///< Where that page was.

  void set_scope(const Owner& owner);
  PageTables view() const;
  CacheKey cache_key(size_t page) const;

  /// How many first pages the two could share, if their tokens were equal.
  size_t pages_in_common_scope(const PageTable& other) const;

  std::array<size_t, checkpoints_per_sequence> checkpoints() const { return {prompt_end, branch}; }
};

/// Hands out the pages of every group of layers, and remembers full ones by their tokens and all
/// before them, so that a later sequence with the same start reuses them.
class PageCache {
 public:
  PageCache(std::span<const PageBudget> budgets, const GrowPages& grow);
  PageCache(const PageCache&) = delete;
  PageCache& operator=(const PageCache&) = delete;

  /// Gives an empty table the longest start of `tokens` that every group can go on from, and
  /// returns its length.
  uint32_t reuse_prefix(PageTable& table, std::span<const TokenId> tokens);

  /// Notes that a sequence has started from what `reuse_prefix` gave it.
  void count_resume(PageTable& table);

  /// Whether `extend` would succeed once the tables that are `leaving` had been released.
  bool could_extend(const PageTable& table, size_t tokens,
                    std::span<const PageTable* const> leaving);

  bool can_hold(size_t group, size_t pages) { return pools_[group].can_hold(pages); }

  /// Extends the groups that keep all their pages to hold `tokens`. If one cannot, nothing changes.
  bool extend(PageTable& table, size_t tokens);

  /// Gives the other groups the pages for computing the positions [first, end), or changes nothing.
  bool prepare(PageTable& table, size_t first, size_t end);

  /// After a step: shares the pages that are now full, and lets go of those that are behind.
  void advance(PageTable& table, std::span<const TokenId> computed);

  /// Lets the positions from `first` on be taken back, by keeping the recurrent state before them.
  /// False if there is no page for that.
  bool begin_trial(PageTable& table, size_t first);

  /// Keeps the state that a trial left, or else restores the earlier one. Lets go of the pages that
  /// lie beyond `tokens`.
  void end_trial(PageTable& table, size_t tokens, bool keeps_state);

  void release(PageTable& table);

  /// Forgets every prefix. Every table must have been released.
  void clear();

  bool has_states() const { return state_group_ < pools_.size(); }

  PageCounts counts(size_t group) const { return pools_[group].counts(); }
  size_t prefix_count() const { return tree_.size(); }

 private:
  const Retention& retention(size_t group) const { return budgets_[group].retention; }

  /// Whether a group has no page for `index` yet, but should compute one.
  bool lacks(const PageTable& table, size_t group, size_t index, size_t first, size_t end) const;

  /// Shares the pages of a group that are needed to go on after `boundary` full pages.
  void publish_checkpoint(PageTable& table, size_t group, size_t boundary);

  void value_checkpoint(const PageTable& table, size_t boundary);
  void rank_states(const PageTable& table);
  void drop_after(PageTable& table, size_t group, size_t count);

  std::span<const PageBudget> budgets_;
  PrefixTree tree_;
  std::vector<PagePool> pools_;
  size_t state_group_;  ///< That of the recurrent layers, or past the last.
  size_t full_group_;   ///< That of the layers with full attention, or past the last.
};

}  // namespace tenon
