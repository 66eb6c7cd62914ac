#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "core/engine/cache/page_hash.hpp"
#include "core/graph/retention.hpp"

namespace tenon {

/// The prefix cache's index: a node for each full page that has been computed, found by its content
/// hash. A node keeps its parent alive, so a lookup stops at the first hash that is missing.
class PrefixCache {
 public:
  struct Node {
    std::array<uint32_t, max_page_groups> pages{};  ///< By group; no_page where none is cached.
    Node* parent = nullptr;
    const PageHash* hash = nullptr;
    uint32_t ref_count = 0;  ///< From its children, its pages and the sequences that pass it.
  };

  /// Null if there is none.
  Node* find(const PageHash& hash);

  /// Finds or makes the node, and gives the caller a reference. A first page's parent is null.
  Node* insert(const PageHash& hash, Node* parent);

  static void retain(Node* node) { ++node->ref_count; }
  void release(Node* node);

  size_t size() const { return nodes_.size(); }

 private:
  std::map<PageHash, Node> nodes_;
};

}  // namespace tenon
