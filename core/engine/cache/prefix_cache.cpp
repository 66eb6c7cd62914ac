#include "core/engine/cache/prefix_cache.hpp"

namespace tenon {

PrefixCache::Node* PrefixCache::find(const PageHash& hash) {
  const auto found = nodes_.find(hash);
  return found == nodes_.end() ? nullptr : &found->second;
}

PrefixCache::Node* PrefixCache::insert(const PageHash& hash, Node* parent) {
  const auto [entry, added] = nodes_.try_emplace(hash);
  Node* node = &entry->second;
  if (added) {
    node->pages.fill(no_page);
    node->parent = parent;
    node->hash = &entry->first;
    if (parent != nullptr) retain(parent);
  }
  retain(node);
  return node;
}

void PrefixCache::release(Node* node) {
  while (node != nullptr && --node->ref_count == 0) {
    Node* parent = node->parent;
    nodes_.erase(nodes_.find(*node->hash));
    node = parent;
  }
}

}  // namespace tenon
