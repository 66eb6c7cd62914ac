#include "core/engine/cache/page_pool.hpp"

#include <algorithm>
#include <utility>

namespace tenon {

bool PagePool::grow_to(size_t count) {
  if (count <= capacity_) return true;
  if (count > budget_.limit() || !grow_(group_, static_cast<uint32_t>(count))) return false;
  capacity_ = count;
  return true;
}

bool PagePool::can_hold(size_t count) { return grow_to(count); }

bool PagePool::can_take(size_t count) {
  const PageCounts now = counts();
  const size_t needed = now.held + count;
  if (needed > budget_.limit()) return false;
  const size_t evicting_none = std::min<size_t>(needed + now.cached, budget_.limit());
  if (!grow_to(evicting_none)) grow_to(std::min<size_t>(evicting_none, budget_.reserved));
  return grow_to(needed);
}

uint32_t PagePool::take() {
  uint32_t id = 0;
  if (!free_.empty()) {
    id = free_.back();
    free_.pop_back();
  } else {
    id = pages_.size() < capacity_ ? add_page() : evict();
  }
  pages_[id].ref_count = 1;
  return id;
}

uint32_t PagePool::add_page() {
  const auto id = static_cast<uint32_t>(pages_.size());
  if (free_.capacity() <= id) free_.reserve(2 * pages_.size() + 1);
  pages_.push_back({.entry = evictable_.extract(evictable_.emplace(0, id))});
  return id;
}

uint32_t PagePool::evict() {
  const auto [rank, id] = *evictable_.begin();
  evicted_rank_ = std::max(evicted_rank_, rank);
  PrefixCache::Node* node = pages_[id].node;
  pages_[id] = {.entry = evictable_.extract(evictable_.begin())};
  node->pages[group_] = no_page;
  prefixes_.release(node);
  return id;
}

void PagePool::rank(Page& page) {
  page.entry.key() = page.worth > 0 ? evicted_rank_ + page.worth : 0;
  page.place = evictable_.insert(std::move(page.entry));
}

void PagePool::hold(uint32_t id) {
  Page& page = pages_[id];
  if (page.ref_count++ == 0) page.entry = evictable_.extract(page.place);
}

void PagePool::drop(uint32_t id) {
  Page& page = pages_[id];
  if (--page.ref_count > 0) return;
  if (page.node != nullptr) {
    rank(page);
  } else {
    free_.push_back(id);
  }
}

void PagePool::set_worth(uint32_t id, size_t worth) {
  hold(id);
  pages_[id].worth = worth;
  drop(id);
}

uint32_t PagePool::publish(uint32_t id, PrefixCache::Node* node) {
  uint32_t& cached = node->pages[group_];
  if (cached == no_page) {
    cached = id;
    pages_[id].node = node;
    PrefixCache::retain(node);
  } else if (cached != id) {
    hold(cached);
    drop(id);
  }
  return cached;
}

void PagePool::clear() {
  while (!evictable_.empty()) evict();
  pages_.clear();
  free_.clear();
  capacity_ = 0;
}

PageCounts PagePool::counts() const {
  const auto touched = static_cast<uint32_t>(pages_.size());
  const auto cached = static_cast<uint32_t>(evictable_.size());
  const auto free_count = static_cast<uint32_t>(free_.size());
  return {.held = touched - cached - free_count,
          .cached = cached,
          .touched = touched,
          .size = std::max(budget_.reserved, static_cast<uint32_t>(capacity_))};
}

}  // namespace tenon
