#pragma once

#include <cstddef>
#include <vector>

#include "core/graph/graph.hpp"

namespace tenon {

/// Nodes that must run on one device, since they share a pool.
using NodeGroup = std::vector<size_t>;

/// The unit of offloading: groups that go to a device together, so that a full one costs few
/// copies.
struct PlacementUnit {
  /// In order of priority for device memory: by the share of their bytes that one token reads.
  enum class Kind {
    layer,        ///< Attention and dense weights, with their cache.
    head,         ///< The final norm and the LM head.
    experts,      ///< The expert MLPs of one layer.
    embedding,    ///< Everything before the first layer.
    moe_combine,  ///< The sum of the experts' results, kept beside them to copy less.
  };

  Kind kind;
  std::vector<NodeGroup> groups;
};

/// Every node, once. The units are sorted by kind, and then in the order of the graph.
std::vector<PlacementUnit> placement_order(const Graph& graph);

}  // namespace tenon
