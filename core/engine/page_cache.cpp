#include "core/engine/page_cache.hpp"

#include <algorithm>

namespace tenon {

PageCache::Key PageCache::next_key(const PageTable& table, std::span<const TokenId> tokens) {
  Key key{table.prefix, {}};
  std::ranges::copy(tokens.subspan(table.published * page_tokens, page_tokens), key.second.begin());
  return key;
}

void PageCache::reuse_prefix(PageTable& table, std::span<const TokenId> tokens) {
  while (table.published < tokens.size() / page_tokens) {
    const auto found = index_.find(next_key(table, tokens));
    if (found == index_.end()) return;
    const auto [id, prefix] = found->second;
    table.pages.push_back(id);
    table.prefix = prefix;
    ++table.published;
    if (pages_[id].holders++ == 0) idle_.erase(pages_[id].idle_place);
  }
}

bool PageCache::extend(PageTable& table, size_t tokens) {
  const size_t wanted = pages_for(tokens);
  if (wanted > table.pages.size() + available()) return false;
  while (table.pages.size() < wanted) table.pages.push_back(take_page());
  return true;
}

void PageCache::publish(PageTable& table, std::span<const TokenId> computed) {
  for (; table.published < computed.size() / page_tokens; ++table.published) {
    const uint32_t id = table.pages[table.published];
    // Another sequence may have computed the same page meanwhile; then its copy stays the cached
    // one.
    const auto [entry, added] =
        index_.try_emplace(next_key(table, computed), Entry{id, ++last_prefix_});
    if (added) pages_[id].entry = entry;
    table.prefix = entry->second.prefix;
  }
}

void PageCache::release(PageTable& table) {
  // The last page first, so that a prefix is evicted from its end.
  for (; !table.pages.empty(); table.pages.pop_back()) {
    const uint32_t id = table.pages.back();
    Page& page = pages_[id];
    if (--page.holders > 0) continue;
    if (page.entry) {
      page.idle_place = idle_.insert(idle_.end(), id);
    } else {
      blank_.push_back(id);
    }
  }
  table.published = 0;
  table.prefix = 0;
}

size_t PageCache::available() const {
  return blank_.size() + (page_limit_ - pages_.size()) + idle_.size();
}

uint32_t PageCache::take_page() {
  uint32_t id = 0;
  if (!blank_.empty()) {
    id = blank_.back();
    blank_.pop_back();
  } else if (pages_.size() < page_limit_) {
    id = static_cast<uint32_t>(pages_.size());
    pages_.emplace_back();
  } else {
    id = idle_.front();
    idle_.pop_front();
    index_.erase(*std::exchange(pages_[id].entry, {}));
  }
  pages_[id].holders = 1;
  return id;
}

}  // namespace tenon
