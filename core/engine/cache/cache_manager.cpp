#include "core/engine/cache/cache_manager.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace tenon {
namespace {

/// A state that this many sequences have resumed from is shared, as after a system prompt.
constexpr uint32_t resumes_of_shared_state = 2;

/// The most pages of `path` after which a sequence would find all that it reads.
size_t longest_usable(std::span<PrefixCache::Node* const> path,
                      std::span<const PageBudget> budgets) {
  // A group reads its first pages and its last, so only the outermost gaps can matter.
  constexpr size_t none = SIZE_MAX / page_tokens;
  std::vector gaps(budgets.size(), std::pair(none, none));
  size_t longest = 0;
  for (size_t index = 0; index < path.size(); ++index) {
    const size_t position = (index + 1) * page_tokens;
    bool usable = true;
    for (size_t group = 0; group < budgets.size(); ++group) {
      auto& [first_gap, last_gap] = gaps[group];
      if (path[index]->pages[group] == no_page) {
        first_gap = std::min(first_gap, index);
        last_gap = index;
      }
      const Retention& retention = budgets[group].retention;
      if (retention.reads(first_gap, position) || retention.reads(last_gap, position)) {
        usable = false;
      }
    }
    if (usable) longest = index + 1;
  }
  return longest;
}

}  // namespace

CacheManager::CacheManager(std::span<const PageBudget> budgets, const GrowPages& grow)
    : budgets_(budgets), state_group_(budgets.size()), full_group_(budgets.size()) {
  pools_.reserve(budgets.size());
  for (const PageBudget& budget : budgets) {
    // Layers that agree form one group, so there is at most one of each.
    if (budget.retention.recurrent) state_group_ = pools_.size();
    if (budget.retention.keeps_all()) full_group_ = pools_.size();
    pools_.emplace_back(prefixes_, pools_.size(), budget, grow);
  }
}

uint32_t CacheManager::reuse_prefix(PageTable& table, std::span<const TokenId> tokens) {
  if (!table.uses_prefix_cache) return 0;
  std::vector<PrefixCache::Node*> path;
  for (const PageHash& hash : table.hashes.of(tokens)) {
    PrefixCache::Node* node = prefixes_.find(hash);
    if (node == nullptr) break;
    path.push_back(node);
  }
  // What was computed once before and is asked for again is likely to be asked for a third time.
  table.branch = path.size();
  path.resize(longest_usable(path, budgets_));

  const size_t position = path.size() * page_tokens;
  for (size_t group = 0; group < pools_.size(); ++group) {
    std::vector<uint32_t>& pages = table.pages[group];
    pages.assign(path.size(), no_page);
    for (size_t index = 0; index < path.size(); ++index) {
      if (!retention(group).reads(index, position)) continue;
      pages[index] = path[index]->pages[group];
      pools_[group].hold(pages[index]);
    }
  }
  std::ranges::for_each(path, PrefixCache::retain);
  table.full_pages = path.size();
  table.path = std::move(path);
  return static_cast<uint32_t>(position);
}

void CacheManager::count_resume(PageTable& table) {
  if (!has_states() || table.full_pages == 0) return;
  table.is_next_turn = ++pools_[state_group_].resumes(table.pages[state_group_].back()) == 1;
}

bool CacheManager::could_allocate(const PageTable& table, size_t tokens,
                                  std::span<const PageTable* const> leaving) {
  if (full_group_ == pools_.size()) return true;
  PagePool& pool = pools_[full_group_];
  size_t covered = table.pages[full_group_].size();
  std::unordered_map<uint32_t, uint32_t> dropped;
  for (const PageTable* other : leaving) {
    for (const uint32_t page : other->pages[full_group_]) {
      if (++dropped[page] == pool.ref_count(page)) ++covered;
    }
  }
  return pages_for(tokens) <= covered ||
         pool.can_hold(pool.counts().held + pages_for(tokens) - covered);
}

bool CacheManager::allocate(PageTable& table, size_t tokens) {
  if (full_group_ == pools_.size()) return true;
  std::vector<uint32_t>& pages = table.pages[full_group_];
  if (pages_for(tokens) <= pages.size()) return true;
  if (!pools_[full_group_].can_take(pages_for(tokens) - pages.size())) return false;
  while (pages.size() < pages_for(tokens)) pages.push_back(pools_[full_group_].take());
  return true;
}

bool CacheManager::needs_page(const PageTable& table, size_t group, size_t index, size_t first,
                              size_t end) const {
  const std::vector<uint32_t>& pages = table.pages[group];
  if (index < pages.size() && pages[index] != no_page) return false;
  if (retention(group).writes(index, first, end)) return true;
  const size_t boundary = index + 1;
  return table.uses_prefix_cache &&
         (boundary == end / page_tokens || std::ranges::count(table.checkpoints(), boundary) > 0);
}

bool CacheManager::allocate_for_step(PageTable& table, size_t first, size_t end) {
  for (size_t group = 0; group < pools_.size(); ++group) {
    size_t wanted = 0;
    for (size_t index = first / page_tokens; index < pages_for(end); ++index) {
      if (needs_page(table, group, index, first, end)) ++wanted;
    }
    if (wanted > 0 && !pools_[group].can_take(wanted)) return false;
  }
  for (size_t group = 0; group < pools_.size(); ++group) {
    std::vector<uint32_t>& pages = table.pages[group];
    pages.resize(std::max(pages.size(), pages_for(end)), no_page);
    for (size_t index = first / page_tokens; index < pages_for(end); ++index) {
      if (needs_page(table, group, index, first, end)) pages[index] = pools_[group].take();
    }
  }
  return true;
}

void CacheManager::advance(PageTable& table, std::span<const TokenId> computed) {
  const size_t before = table.full_pages;
  const size_t full = computed.size() / page_tokens;
  if (full == before) return;
  while (table.uses_prefix_cache && table.path.size() < full) {
    const PageHash& hash = table.hashes.of(computed)[table.path.size()];
    table.path.push_back(prefixes_.insert(hash, table.path.empty() ? nullptr : table.path.back()));
  }
  table.full_pages = full;

  for (size_t group = 0; group < pools_.size(); ++group) {
    std::vector<uint32_t>& pages = table.pages[group];
    if (retention(group).keeps_all()) {
      for (size_t index = before; index < table.path.size(); ++index) {
        pages[index] = pools_[group].publish(pages[index], table.path[index]);
      }
      continue;
    }
    for (const size_t checkpoint : table.checkpoints()) {
      if (checkpoint <= before || checkpoint > full) continue;
      publish_checkpoint(table, group, checkpoint);
      if (group == state_group_) set_checkpoint_priority(table, checkpoint);
    }
    for (size_t index = 0; index < full; ++index) {
      if (pages[index] == no_page || retention(group).reads(index, full * page_tokens)) continue;
      pools_[group].drop(std::exchange(pages[index], no_page));
    }
  }
}

void CacheManager::publish_checkpoint(PageTable& table, size_t group, size_t boundary) {
  if (!table.uses_prefix_cache) return;
  std::vector<uint32_t>& pages = table.pages[group];
  for (size_t index = 0; index < boundary; ++index) {
    if (pages[index] != no_page && retention(group).reads(index, boundary * page_tokens)) {
      pages[index] = pools_[group].publish(pages[index], table.path[index]);
    }
  }
}

/// Until the sequence ends and `rank_states` knows better, a state is worth its whole prefix.
void CacheManager::set_checkpoint_priority(const PageTable& table, size_t boundary) {
  PagePool& pool = pools_[state_group_];
  const uint32_t state = table.pages[state_group_][boundary - 1];
  if (!table.uses_prefix_cache || state == no_page) return;
  pool.set_worth(state, boundary);
  if (boundary == table.branch && !table.is_next_turn) {
    pool.resumes(state) = std::max(pool.resumes(state), resumes_of_shared_state);
  }
}

/// A recurrent state is worth the pages that it saves over the one before it. Those of a chat's
/// earlier turns are superseded by this turn's, and worth nothing.
void CacheManager::rank_states(const PageTable& table) {
  PagePool& pool = pools_[state_group_];
  const auto state_after = [&](size_t pages) { return table.path[pages - 1]->pages[state_group_]; };
  size_t this_turn = table.is_next_turn ? std::min(table.prompt_end, table.path.size()) : 0;
  while (this_turn > 0 && state_after(this_turn) == no_page) --this_turn;

  for (size_t pages = 1, previous = 0; pages <= table.path.size(); ++pages) {
    const uint32_t state = state_after(pages);
    if (state == no_page) continue;
    const bool is_superseded = pages < this_turn && pool.resumes(state) < resumes_of_shared_state;
    pool.set_worth(state, is_superseded ? 0 : pages - std::exchange(previous, pages));
  }
}

bool CacheManager::begin_draft(PageTable& table, size_t first) {
  // At a page boundary the state is in a page that is not written again.
  if (!has_states() || first % page_tokens == 0) return true;
  PagePool& pool = pools_[state_group_];
  if (!pool.can_take(1)) return false;
  table.rollback_index = first / page_tokens;
  table.rollback_state =
      std::exchange(table.pages[state_group_][table.rollback_index], pool.take());
  return true;
}

void CacheManager::end_draft(PageTable& table, size_t tokens, bool keeps_state) {
  if (auto spare = std::exchange(table.rollback_state, std::nullopt)) {
    if (!keeps_state) std::swap(*spare, table.pages[state_group_][table.rollback_index]);
    pools_[state_group_].drop(*spare);
  }
  for (size_t group = 0; group < pools_.size(); ++group)
    drop_after(table, group, pages_for(tokens));
}

/// The last page first, so that a prefix is evicted from its end.
void CacheManager::drop_after(PageTable& table, size_t group, size_t count) {
  for (std::vector<uint32_t>& pages = table.pages[group]; pages.size() > count; pages.pop_back()) {
    if (pages.back() != no_page) pools_[group].drop(pages.back());
  }
}

void CacheManager::release(PageTable& table) {
  end_draft(table, max_context, false);
  for (size_t group = 0; group < pools_.size(); ++group) {
    publish_checkpoint(table, group, table.full_pages);
    drop_after(table, group, 0);
  }
  if (has_states()) rank_states(table);
  for (; !table.path.empty(); table.path.pop_back()) prefixes_.release(table.path.back());
  table.full_pages = 0;
}

void CacheManager::clear() { std::ranges::for_each(pools_, &PagePool::clear); }

}  // namespace tenon
