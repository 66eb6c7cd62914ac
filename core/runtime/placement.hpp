#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/runtime/device.hpp"

namespace tenon {

/// Sends the nodes that it matches to one device, which must accept them. A node matches if it
/// passes all three tests, and an empty list passes every node.
struct PlacementRule {
  struct LayerRange {
    uint32_t first = 0;
    uint32_t last = 0;  ///< Inclusive.
  };

  std::vector<std::string> ops;            ///< From op_names().
  std::vector<LayerRange> layers;          ///< A node outside the layers is in no range.
  std::vector<const Encoding*> encodings;  ///< Of any of the node's matrices or tables.
  DeviceRef device;
  std::string origin;  ///< Where the user wrote it: "tenon.toml:12".
};

struct PlacementPolicy {
  struct Candidate {
    DeviceRef device;
    bool asked_for = false;  ///< If so, it is an error for it to refuse all that it is offered.
  };

  std::vector<PlacementRule> rules;   ///< The first that matches a node decides.
  std::vector<Candidate> candidates;  ///< Otherwise the first that accepts the node gets it.
  Precision min_precision = Precision::int8;
};

/// Where each node of a graph runs, and why.
struct Placement {
  struct Refusal {
    std::string device;
    std::string reason;
  };
  struct Decision {
    size_t device = 0;  ///< Into `devices`.
    Precision precision = Precision::f32;
    std::string rule;               ///< The origin of the rule that decided, if one did.
    std::vector<Refusal> refusals;  ///< From the devices that were asked first.
  };
  /// The nodes [first_node, end_node), which run as one plan.
  struct Segment {
    size_t device = 0;
    size_t first_node = 0;
    size_t end_node = 0;
  };

  std::vector<std::unique_ptr<Device>> devices;  ///< Those that run a node.
  std::vector<Decision> nodes;
  std::vector<Segment> segments;
};

/// Nodes that share a pool are placed together. Fails, with every reason, if a node has no device.
/// Warns of a rule that decides nothing.
Placement place(const Graph& graph, const PlacementPolicy& policy, const tenon_limits& limits,
                const Log& log = {});

}  // namespace tenon
