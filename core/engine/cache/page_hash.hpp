// The content hashes that key the prefix cache.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/support/sha256.hpp"
#include "core/support/token.hpp"

namespace tenon {

/// The SHA-256 of all that a full page's bits depend on in one model, and of who may reuse it. It
/// covers the hash of the page before, so equal hashes mean equal prefixes.
using PageHash = Sha256;

/// What must match for a page to be reused, besides the tokens up to its end.
struct CacheKey {
  /// Some rows of a picture, whose tokens say nothing of it.
  struct Image {
    Sha256 picture{};
    uint32_t first_row = 0;
    uint32_t position = 0;
    uint32_t count = 0;
  };

  uint32_t adapter = 0;
  bool long_rope = false;  ///< The pages are computed with LongRoPE's long factors.
  std::string scope;
  std::string end_user;  ///< If set, a narrower scope for the pages after `shared_pages`.
  size_t shared_pages = 0;
  std::vector<Image> images;  ///< In order.
};

/// The chain of hashes of one sequence. Each page is hashed once.
class PageHashes {
 public:
  PageHashes() = default;
  explicit PageHashes(CacheKey key) : key_(std::move(key)) {}

  const CacheKey& key() const { return key_; }
  void use_long_rope();

  /// One for each full page. The tokens of any two calls must agree as far as both go.
  std::span<const PageHash> of(std::span<const TokenId> tokens);

 private:
  CacheKey key_;
  std::vector<PageHash> hashes_;
};

}  // namespace tenon
