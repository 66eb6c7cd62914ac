#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.hpp"
#include "core/runtime/device.hpp"

namespace tenon {

/// Lazily starts the next best build in a backend's group, such as cpu-avx2 after cpu-avx512. A
/// start costs a probe, so it happens only once a node was refused. Null if that build cannot run.
using Fallback = std::function<std::shared_ptr<Backend>()>;

/// Sends the nodes that it matches to one device, which must accept them unless a fallback does. A
/// node matches if it passes all three tests, and an empty list passes every node.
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
  std::vector<Fallback> fallbacks;

  bool matches(const Graph& graph, const Node& node) const;
};

/// By layer, how often each expert is chosen.
using ExpertCounts = std::map<uint32_t, std::vector<uint64_t>>;

/// Divides each layer's experts between two devices, which then work at the same time.
struct ExpertSplit {
  DeviceRef faster;
  DeviceRef slower;
  double speed_ratio = 1;
  ExpertCounts counts;
  std::string profile;  ///< The file of the counts.
  std::string origin;
  std::vector<Fallback> faster_fallbacks;
  std::vector<Fallback> slower_fallbacks;
};

struct PlacementPolicy {
  struct Candidate {
    DeviceRef device;
    bool asked_for = false;    ///< If so, it is an error for it to refuse all that it is offered.
    bool is_overflow = false;  ///< It is offered only what the one before it has no room for.
    std::vector<Fallback> fallbacks;  ///< Offered what is left, before the next candidate.
  };

  std::vector<PlacementRule> rules;   ///< The first rule that matches a node decides.
  std::vector<Candidate> candidates;  ///< Else the first that accepts it and has room.
  std::optional<ExpertSplit> split;   ///< For the experts that no rule matches.
  Precision min_precision = Precision::int8;

  /// A segment holds the host's threads until it ends. With this, one on the host has at most one
  /// matmul or attention, so that long steps leave turns to other models.
  bool takes_short_turns = false;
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
    bool overlaps_next = false;     ///< It and the next node are segments that run at once.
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

  /// For each device, the bytes to plan for, if it has memory of its own and tells how much.
  std::vector<std::optional<uint64_t>> budgets;
  std::vector<std::string> full_devices;  ///< The names of those that lacked room for a node.

  bool overlaps_next(size_t segment) const {
    return nodes[segments[segment].first_node].overlaps_next;
  }
};

/// The memory reservations and pinned nodes that fit() adds to a policy.
struct PlacementConstraints {
  struct Pin {
    DeviceRef device;
    std::string origin;
    bool overlaps_next = false;
  };

  std::vector<uint32_t> page_limits;         ///< By group: how far its pools may grow.
  std::map<std::string, uint64_t> reserved;  ///< By a device's name: for its plans and copies.
  std::map<size_t, Pin> pins;                ///< By node. They act as rules do.
};

/// The bytes of the node's outputs that the host reads, which count against its device's budget.
uint64_t kept_bytes(const Graph& graph, const Node& node, const tenon_limits& limits);

/// Nodes that share a pool are placed together. Fails, with every reason, if a node has no device.
/// Warns of a rule that decides nothing, and of a candidate that does not open.
Placement place(const Graph& graph, const PlacementPolicy& policy, const tenon_limits& limits,
                const Log& log = {}, const PlacementConstraints& constraints = {});

}  // namespace tenon
