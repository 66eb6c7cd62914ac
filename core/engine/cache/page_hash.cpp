#include "core/engine/cache/page_hash.hpp"

#include <algorithm>

#include "core/graph/retention.hpp"

namespace tenon {
namespace {

PageHash root_hash(const CacheKey& key) {
  Hasher hasher;
  hasher.add(key.adapter);
  hasher.add(key.long_rope ? 1 : 0);
  hasher.add(std::span(key.scope));
  return hasher.finish();
}

}  // namespace

void PageHashes::use_long_rope() {
  key_.long_rope = true;
  hashes_.clear();
}

std::span<const PageHash> PageHashes::of(std::span<const TokenId> tokens) {
  const size_t count = tokens.size() / page_tokens;
  for (size_t page = hashes_.size(); page < count; ++page) {
    const PageHash parent = page == 0 ? root_hash(key_) : hashes_.back();
    Hasher hasher;
    hasher.add(std::span(parent));
    hasher.add(tokens.subspan(page * page_tokens, page_tokens));
    // Each image counts in the page where it begins, and through that in all later ones.
    hasher.add(
        std::span(std::ranges::equal_range(key_.images, page, {}, [](const CacheKey::Image& image) {
          return size_t{image.position / page_tokens};
        })));
    if (page == key_.shared_pages && !key_.end_user.empty()) hasher.add(std::span(key_.end_user));
    hashes_.push_back(hasher.finish());
  }
  return std::span(hashes_).first(count);
}

}  // namespace tenon
