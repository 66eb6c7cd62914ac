#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/runtime/step.hpp"

namespace tenon {

/// The pages that one sequence holds.
struct PageTable {
  std::vector<uint32_t> pages;
  size_t published = 0;  ///< How many of the first pages are full and known to the cache.
  uint64_t prefix = 0;   ///< Identifies the tokens of those pages.
};

/// Hands out page ids. A full page is remembered by its tokens and all before them, so that a later
/// sequence with the same start reuses it, until its id is needed for something else.
class PageCache {
 public:
  explicit PageCache(uint32_t page_limit) : page_limit_(page_limit) {}

  /// Gives an empty table the longest run of cached pages that `tokens` begins with.
  void reuse_prefix(PageTable& table, std::span<const TokenId> tokens);

  /// Extends a table to hold `tokens` positions. If it cannot, it changes nothing.
  bool extend(PageTable& table, size_t tokens);

  /// Offers the pages that are now full of `computed` tokens to later sequences.
  void publish(PageTable& table, std::span<const TokenId> computed);

  void release(PageTable& table);

  /// The pages that no sequence holds, whether blank or cached.
  size_t available() const;

 private:
  /// The prefix before a page, and its own tokens. Whole tokens are compared, so no hash collides.
  using Key = std::pair<uint64_t, std::array<TokenId, page_tokens>>;
  struct Entry {
    uint32_t page;
    uint64_t prefix;  ///< Never given out again, so an evicted page takes its successors with it.
  };
  using Index = std::map<Key, Entry>;
  struct Page {
    uint32_t holders = 0;
    std::optional<Index::iterator> entry;
    std::list<uint32_t>::iterator idle_place;  ///< While it is cached and not held.
  };

  static Key next_key(const PageTable& table, std::span<const TokenId> tokens);
  uint32_t take_page();

  uint32_t page_limit_;
  std::vector<Page> pages_;  ///< Those used so far.
  std::vector<uint32_t> blank_;
  std::list<uint32_t> idle_;  ///< Cached and not held, least recently used first.
  Index index_;
  uint64_t last_prefix_ = 0;
};

}  // namespace tenon
