#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/engine/model/model.hpp"

namespace tenon::library {

/// Where a model's work runs and what it holds, with nodes that fared alike folded together.
struct Explanation {
  /// Each of `names` in each of `layers`.
  struct Nodes {
    std::string op;
    std::vector<std::string> names;
    std::vector<uint32_t> layers;  ///< Ascending. Empty for nodes outside the layers.
  };
  struct Placed {
    std::string device;
    std::string precision;
    std::string rule;  ///< Empty if the order of preference decided.

    bool operator==(const Placed&) const = default;
  };
  struct Refused {
    std::string device;
    std::string reason;

    bool operator==(const Refused&) const = default;
  };
  /// Of the nodes' output.
  struct Copied {
    std::string from;  ///< A device, or "host".
    std::string to;
    uint64_t bytes_per_row = 0;

    bool operator==(const Copied&) const = default;
  };
  template <class Fact>
  struct Row {
    Nodes nodes;
    Fact fact;
  };

  struct RefusedPlugin {
    std::string name;
    std::string reason;
  };
  struct Tuned {
    std::string plugin;
    std::string setting;
    std::string value;
    std::string reason;
  };
  struct Segment {
    std::string device;
    std::string first_node;
    std::string last_node;
    size_t node_count = 0;
  };
  struct Device {
    std::string name;
    std::string description;
    std::string memory_domain;
    uint64_t weight_bytes = 0;
    uint64_t cache_bytes_per_token = 0;
    uint64_t cache_limit_bytes = 0;
    uint64_t scratch_bytes = 0;
  };

  std::string family;
  std::string kv_type;
  uint32_t layers = 0;
  uint32_t context = 0;
  uint32_t cache_tokens = 0;

  std::vector<Row<Placed>> ops;
  std::vector<RefusedPlugin> refused_plugins;  ///< Those that were never offered a node.
  std::vector<Tuned> tuning;
  std::vector<Row<Refused>> refusals;
  std::vector<Row<Copied>> copies;
  std::vector<Segment> segments;
  std::vector<Device> devices;
  uint64_t host_buffer_bytes = 0;  ///< For the logits, and for values that pass between segments.
};

/// It asks the devices, so the model must not be running.
Explanation explain(const Model& model);

/// Ascending numbers as a placement rule spells them: "0-3,7".
std::string fold_ranges(std::span<const uint32_t> numbers);

std::string to_text(const Explanation& explanation);

/// docs/libtenon.md lists the keys.
std::string to_json(const Explanation& explanation);

}  // namespace tenon::library
