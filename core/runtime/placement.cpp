#include "core/runtime/placement.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/runtime/abi_node.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

/// Nodes that must run on one device.
using Group = std::vector<size_t>;

std::vector<Group> group_by_pool(const Graph& graph) {
  std::vector<Group> groups;
  std::map<PoolId, size_t> group_of_pool;
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const std::optional<PoolId> pool = graph.nodes()[index].pool;
    const size_t group =
        pool ? group_of_pool.try_emplace(*pool, groups.size()).first->second : groups.size();
    if (group == groups.size()) groups.emplace_back();
    groups[group].push_back(index);
  }
  return groups;
}

bool matches(const PlacementRule& rule, const Graph& graph, const Node& node) {
  const auto passes = [](const auto& list, const auto& test) {
    return list.empty() || std::ranges::any_of(list, test);
  };
  const auto has_encoding = [&](const Encoding* encoding) {
    for (size_t slot = 0; slot < node.weights.size(); ++slot) {
      if (!node.has_matrix(slot)) continue;
      if (graph.weights()[*node.weights[slot]].encoding == encoding) return true;
    }
    return false;
  };
  const auto has_layer = [&](const PlacementRule::LayerRange& range) {
    return node.layer && range.first <= *node.layer && *node.layer <= range.last;
  };
  return passes(rule.ops, [&](const std::string& op) { return op == node.op_name(); }) &&
         passes(rule.layers, has_layer) && passes(rule.encodings, has_encoding);
}

class Placer {
 public:
  Placer(const Graph& graph, const PlacementPolicy& policy, const tenon_limits& limits)
      : graph_(graph), policy_(policy), limits_(limits), weights_(describe_weights(graph)) {
    for (const Node& node : graph.nodes()) add_uses(node, weights_);
    placement_.nodes.resize(graph.nodes().size());
  }

  Placement run(const Log& log) && {
    for (const Group& group : group_by_pool(graph_)) place_group(group);
    expect_service_from_those_asked_for();
    for (const PlacementRule& rule : policy_.rules) {
      if (!used_rules_.contains(&rule)) {
        log.warn("{}: this placement rule decides no node of this model", rule.origin);
      }
    }
    cut_segments();
    return std::move(placement_);
  }

 private:
  struct Opened {
    std::unique_ptr<Device> device;
    Device* view = nullptr;  ///< Stays valid when `device` moves into the placement.
    std::optional<size_t> index;
    std::string first_refusal;
  };

  void place_group(const Group& group) {
    const Node& first = graph_.nodes()[group.front()];
    if (const PlacementRule* rule = find_rule(group)) {
      used_rules_.insert(rule);
      if (!offer(group, rule->device)) {
        fail(ErrorKind::unsupported, "{}: this rule sends {} ({}) to a backend that refuses it{}",
             rule->origin, first.name, first.op_name(), reasons(group));
      }
      for (const size_t node : group) placement_.nodes[node].rule = rule->origin;
      return;
    }
    for (const auto& candidate : policy_.candidates) {
      if (offer(group, candidate.device)) return;
    }
    fail(ErrorKind::unsupported, "no backend can run {} ({}){}", first.name, first.op_name(),
         reasons(group));
  }

  const PlacementRule* find_rule(const Group& group) const {
    for (const PlacementRule& rule : policy_.rules) {
      for (const size_t node : group) {
        if (matches(rule, graph_, graph_.nodes()[node])) return &rule;
      }
    }
    return nullptr;
  }

  /// Places the group if the device accepts all of it, and else records why not.
  bool offer(const Group& group, const DeviceRef& ref) {
    Opened& opened = open(ref);
    for (const size_t index : group) {
      const Node& node = graph_.nodes()[index];
      const Support support = ask(*opened.view, node);
      if (!support.precision) {
        for (const size_t member : group) {
          placement_.nodes[member].refusals.push_back({ref.name(), support.refusal});
        }
        if (opened.first_refusal.empty()) {
          opened.first_refusal = fmt::format("{}: {}", node.name, support.refusal);
        }
        return false;
      }
      placement_.nodes[index].precision = *support.precision;
    }
    if (!opened.index) {
      opened.index = placement_.devices.size();
      placement_.devices.push_back(std::move(opened.device));
    }
    for (const size_t index : group) placement_.nodes[index].device = *opened.index;
    return true;
  }

  Support ask(Device& device, const Node& node) const {
    Support support = device.supports(AbiNode(graph_, node, weights_).get(), limits_);
    if (support.precision && *support.precision < policy_.min_precision) {
      return {.refusal = fmt::format("it computes this in {}, below the minimum precision {}",
                                     name_of(*support.precision), name_of(policy_.min_precision))};
    }
    return support;
  }

  Opened& open(const DeviceRef& ref) {
    Opened& opened = opened_[{ref.backend.get(), ref.index}];
    if (opened.view == nullptr) {
      opened.device = std::make_unique<Device>(ref);
      opened.view = opened.device.get();
    }
    return opened;
  }

  std::string reasons(const Group& group) const {
    std::string text;
    for (const auto& [device, reason] : placement_.nodes[group.front()].refusals) {
      text += fmt::format("\n  {}: {}", device, reason);
    }
    return text;
  }

  void expect_service_from_those_asked_for() const {
    for (const auto& [ref, asked_for] : policy_.candidates) {
      const auto found = opened_.find({ref.backend.get(), ref.index});
      if (asked_for && found != opened_.end() && !found->second.index) {
        fail(ErrorKind::unsupported, "{} was asked for, but can run no part of this model ({})",
             ref.name(), found->second.first_refusal);
      }
    }
  }

  void cut_segments() {
    std::vector<Placement::Segment>& segments = placement_.segments;
    for (size_t index = 0; index < placement_.nodes.size(); ++index) {
      const size_t device = placement_.nodes[index].device;
      if (segments.empty() || segments.back().device != device) segments.push_back({device, index});
      segments.back().end_node = index + 1;
    }
  }

  const Graph& graph_;
  const PlacementPolicy& policy_;
  const tenon_limits& limits_;
  std::vector<tenon_weight_desc> weights_;
  std::map<std::pair<const Backend*, uint32_t>, Opened> opened_;
  std::set<const PlacementRule*> used_rules_;
  Placement placement_;
};

}  // namespace

Placement place(const Graph& graph, const PlacementPolicy& policy, const tenon_limits& limits,
                const Log& log) {
  return Placer(graph, policy, limits).run(log);
}

}  // namespace tenon
