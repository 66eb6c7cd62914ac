#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "core/engine/prefix_tree.hpp"

namespace tenon {

/// How the pages of one group are used. The rest, up to its limit, are free.
struct PageCounts {
  uint32_t held = 0;     ///< By running sequences.
  uint32_t cached = 0;   ///< By the prefix tree alone.
  uint32_t touched = 0;  ///< Ever handed out, and so taking memory.
};

/// The page ids of one group of layers. A page that is in the prefix tree stays there after its
/// last holder has left, until its id is needed for something else.
class PagePool {
 public:
  PagePool(PrefixTree& tree, size_t group, uint32_t limit)
      : tree_(tree), group_(group), limit_(limit) {}

  /// A page to write, with one holder: a blank one, else a new one, else the least recently used.
  /// There must be one available.
  uint32_t take();

  void hold(uint32_t id);
  void drop(uint32_t id);

  /// Makes a full page that is held the one of `node`. If the node has one already, it has the same
  /// bits, and the holder gets that one in exchange.
  uint32_t publish(uint32_t id, PrefixTree::Node* node);

  /// The pages that no sequence holds.
  size_t available() const { return limit_ - counts().held; }
  PageCounts counts() const;

 private:
  struct Page {
    uint32_t holders = 0;
    PrefixTree::Node* node = nullptr;
    std::list<uint32_t>::iterator idle_place;  ///< While it has a node and no holder.
  };

  PrefixTree& tree_;
  size_t group_;
  uint32_t limit_;
  std::vector<Page> pages_;  ///< Those touched so far.
  std::vector<uint32_t> blank_;
  std::list<uint32_t> idle_;  ///< Least recently used first.
};

}  // namespace tenon
