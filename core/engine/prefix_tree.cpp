#include "core/engine/prefix_tree.hpp"

#include <algorithm>

namespace tenon {

PrefixTree::Key PrefixTree::key_of(Node* parent, const CacheKey& cache_key,
                                   std::span<const TokenId, page_tokens> tokens) {
  Key key{reinterpret_cast<uintptr_t>(parent), cache_key, {}};
  std::ranges::copy(tokens, std::get<2>(key).begin());
  return key;
}

PrefixTree::Node* PrefixTree::find(Node* parent, const CacheKey& cache_key,
                                   std::span<const TokenId, page_tokens> tokens) {
  const auto found = nodes_.find(key_of(parent, cache_key, tokens));
  return found == nodes_.end() ? nullptr : &found->second;
}

PrefixTree::Node* PrefixTree::insert(Node* parent, const CacheKey& cache_key,
                                     std::span<const TokenId, page_tokens> tokens) {
  const auto [entry, added] = nodes_.try_emplace(key_of(parent, cache_key, tokens));
  Node* node = &entry->second;
  if (added) {
    node->pages.fill(no_page);
    node->parent = parent;
    node->key = &entry->first;
    if (parent != nullptr) retain(parent);
  }
  retain(node);
  return node;
}

void PrefixTree::release(Node* node) {
  while (node != nullptr && --node->references == 0) {
    Node* parent = node->parent;
    nodes_.erase(nodes_.find(*node->key));
    node = parent;
  }
}

}  // namespace tenon
