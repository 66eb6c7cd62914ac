#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>

#include "core/graph/retention.hpp"
#include "core/support/token.hpp"

namespace tenon {

/// What must match for a page to be reused, besides its tokens and the pages before it.
struct CacheKey {
  uint32_t adapter = 0;
  bool long_rope = false;  ///< It was computed with LongRoPE's long factors.
  std::string scope;  ///< Set only where a scope begins: later pages inherit it by their parent.

  auto operator<=>(const CacheKey&) const = default;
};

/// The prefixes that have been computed, a page of tokens to each node. Whole tokens are compared,
/// so no hash can collide. A node lasts for as long as something refers to it.
class PrefixTree {
 public:
  /// The parent's address, the cache key and the tokens.
  using Key = std::tuple<uintptr_t, CacheKey, std::array<TokenId, page_tokens>>;

  struct Node {
    std::array<uint32_t, max_page_groups> pages{};  ///< By group; no_page where none is cached.
    Node* parent = nullptr;
    const Key* key = nullptr;
    uint32_t references = 0;  ///< From its children, its pages and the sequences that pass it.
  };

  /// The node that continues `parent`, or starts a sequence if that is null; null if there is none.
  Node* find(Node* parent, const CacheKey& cache_key, std::span<const TokenId, page_tokens> tokens);

  /// The same, but it is made if need be, and the caller gets a reference to it.
  Node* insert(Node* parent, const CacheKey& cache_key,
               std::span<const TokenId, page_tokens> tokens);

  static void retain(Node* node) { ++node->references; }
  void release(Node* node);

  size_t size() const { return nodes_.size(); }

 private:
  static Key key_of(Node* parent, const CacheKey& cache_key,
                    std::span<const TokenId, page_tokens> tokens);

  std::map<Key, Node> nodes_;  ///< Flat, so that a long chain is not destroyed by recursion.
};

}  // namespace tenon
