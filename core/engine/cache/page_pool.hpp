#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "core/engine/cache/prefix_cache.hpp"
#include "core/engine/model/page_budget.hpp"

namespace tenon {

/// How the pages of one group are used. The rest, up to its size, are free.
struct PageCounts {
  uint32_t held = 0;     ///< By running sequences.
  uint32_t cached = 0;   ///< By the prefix cache alone.
  uint32_t touched = 0;  ///< Ever handed out, and so taking memory.
  uint32_t size = 0;     ///< Its reserved pages, and those that it has borrowed.
};

/// Makes the page ids below `count` usable in a group. False if there is no memory for them.
using GrowPages = std::function<bool(size_t group, uint32_t count)>;

/// The page ids of one group of layers. A page that is in the prefix cache stays there after its
/// last holder has left, until it is evicted.
///
/// Eviction is GreedyDual: a page's rank is its worth plus the rank of the page that was last
/// evicted before its use. Pages of equal worth, as all keys and values are, thus go in LRU order.
class PagePool {
 public:
  PagePool(PrefixCache& prefixes, size_t group, const PageBudget& budget, GrowPages grow)
      : prefixes_(prefixes), group_(group), budget_(budget), grow_(std::move(grow)) {}

  /// Whether `count` pages could be held at once. It grows to that, if it must and can.
  bool can_hold(size_t count);

  /// Whether `count` more can be taken. It would rather grow than evict.
  bool can_take(size_t count);

  /// A page to write, with a reference count of 1. `can_take` must have allowed it.
  uint32_t take();

  void hold(uint32_t id);
  void drop(uint32_t id);
  uint32_t ref_count(uint32_t id) const { return pages_[id].ref_count; }

  /// Makes a full page that is held the one of `node`. If the node has one already, it has the same
  /// bits, and the holder gets that one in exchange.
  uint32_t publish(uint32_t id, PrefixCache::Node* node);

  /// What it would cost to compute a cached page again. A page that is worth 0 is evicted first.
  void set_worth(uint32_t id, size_t worth);

  /// How many sequences have resumed from a cached page. The cache keeps the count.
  uint32_t& resumes(uint32_t id) { return pages_[id].resumes; }

  /// Forgets every page. None may be held.
  void clear();

  PageCounts counts() const;

 private:
  using Ranking = std::multimap<uint64_t, uint32_t>;

  struct Page {
    uint32_t ref_count = 0;
    uint32_t resumes = 0;
    size_t worth = 0;
    PrefixCache::Node* node = nullptr;
    Ranking::iterator place;   ///< While it is evictable: cached, and held by nobody.
    Ranking::node_type entry;  ///< At other times, so that dropping it never allocates.
  };

  bool grow_to(size_t count);
  uint32_t add_page();
  uint32_t evict();
  void rank(Page& page);

  PrefixCache& prefixes_;
  size_t group_;
  const PageBudget& budget_;
  GrowPages grow_;
  size_t capacity_ = 0;      ///< The pages that have memory.
  std::vector<Page> pages_;  ///< Those touched so far.
  std::vector<uint32_t> free_;
  Ranking evictable_;
  uint64_t evicted_rank_ = 0;
};

}  // namespace tenon
