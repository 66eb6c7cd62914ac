#pragma once

#include <cstdint>
#include <vector>

#include "core/runtime/placement.hpp"

namespace tenon {

using Pins = decltype(PlacementConstraints::pins);

/// Hot/cold expert offloading: chooses which experts of each layer are *hot*, and go to the faster
/// device of a policy's split.
class ExpertDivision {
 public:
  /// Each layer starts with its most used expert hot. Fails if the counts are of another model.
  ExpertDivision(const Graph& graph, const PlacementPolicy& policy, const Log& log);

  /// Makes more experts hot, the most used first, within `room` bytes of the faster device. It
  /// continues while that lowers a layer's latency, or the slower device is still over its budget,
  /// by `excess` bytes at the start.
  void promote(Device& faster, uint64_t room, uint64_t excess);

  /// Splits the expert nodes of `graph`, which is the original or a copy, and pins each part.
  Pins apply(Graph& graph) const;

 private:
  struct Layer {
    size_t node;
    const std::vector<uint64_t>* counts;
    std::vector<uint32_t> ranking;  ///< Expert ids, the most used first.
    size_t hot = 1;
  };

  size_t balanced_count(const Layer& layer) const;

  const Graph& graph_;
  const ExpertSplit& split_;
  std::vector<Layer> layers_;
};

}  // namespace tenon
