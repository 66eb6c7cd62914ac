#include "core/runtime/placement.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/runtime/abi_node.hpp"
#include "core/runtime/placement_order.hpp"
#include "core/support/error.hpp"
#include "core/support/size_text.hpp"

namespace tenon {
namespace {

using Groups = std::vector<NodeGroup>;
using Kind = PlacementUnit::Kind;

/// A device that placement has opened, with the memory and the weights assigned to it so far.
struct OpenDevice {
  std::unique_ptr<Device> device;
  std::optional<uint64_t> budget;
  uint64_t taken = 0;
  std::set<WeightId> weights;
  std::optional<Kind> full_for;  ///< Set once full, so that its layers stay contiguous.
  bool serves = false;
  std::string first_refusal;
};

class Placer {
 public:
  Placer(const Graph& graph, const PlacementPolicy& policy, const tenon_limits& limits,
         const PlacementConstraints& constraints)
      : graph_(graph),
        policy_(policy),
        limits_(limits),
        constraints_(constraints),
        weights_(describe_weights(graph)),
        device_of_(graph.nodes().size()) {
    for (const Node& node : graph.nodes()) add_uses(node, weights_);
    placement_.nodes.resize(graph.nodes().size());
  }

  Placement run(const Log& log) && {
    std::vector<PlacementUnit> units = placement_order(graph_);
    for (PlacementUnit& unit : units) {
      std::erase_if(unit.groups, [&](const NodeGroup& group) { return place_by_rule(group); });
    }
    for (PlacementUnit& unit : units) place_unit(unit, log);
    expect_requested_backends_used();
    for (const PlacementRule& rule : policy_.rules) {
      if (!used_rules_.contains(&rule)) {
        log.warn("{}: this placement rule decides no node of this model", rule.origin);
      }
    }
    number_devices();
    cut_segments();
    return std::move(placement_);
  }

 private:
  /// Places a group where a pin or a rule sends it. False if none applies.
  bool place_by_rule(const NodeGroup& group) {
    PlacementConstraints::Pin target;
    std::span<const Fallback> fallbacks;
    if (const auto pin = constraints_.pins.find(group.front()); pin != constraints_.pins.end()) {
      target = pin->second;
      if (const auto& split = policy_.split) {
        fallbacks =
            target.device == split->faster ? split->faster_fallbacks : split->slower_fallbacks;
      }
    } else if (const PlacementRule* rule = find_rule(group)) {
      used_rules_.insert(rule);
      target = {rule->device, rule->origin};
      fallbacks = rule->fallbacks;
    } else {
      return false;
    }
    OpenDevice* opened = first_to_accept(group, target.device, fallbacks);
    if (opened == nullptr) {
      const Node& first = graph_.nodes()[group.front()];
      fail(ErrorKind::unsupported, "{}: this rule sends {} ({}) to a backend that refuses it{}",
           target.origin, first.name, first.op_name(), reasons(group));
    }
    take(*opened, {group});
    for (const size_t node : group) {
      placement_.nodes[node].rule = target.origin;
      placement_.nodes[node].overlaps_next = target.overlaps_next;
    }
    return true;
  }

  OpenDevice* first_to_accept(const NodeGroup& group, const DeviceRef& device,
                              std::span<const Fallback> fallbacks) {
    if (accepts(open(device), group)) return &open(device);
    for (const Fallback& start : fallbacks) {
      const DeviceRef next{start()};
      if (next.backend && accepts(open(next), group)) return &open(next);
    }
    return nullptr;
  }

  const PlacementRule* find_rule(const NodeGroup& group) const {
    for (const PlacementRule& rule : policy_.rules) {
      for (const size_t node : group) {
        if (rule.matches(graph_, graph_.nodes()[node])) return &rule;
      }
    }
    return nullptr;
  }

  void place_unit(PlacementUnit& unit, const Log& log) {
    if (unit.kind == Kind::moe_combine && !unit.groups.empty()) {
      if (OpenDevice* source = device_of_input(unit.groups.front().front())) offer(*source, unit);
    }
    bool lacks_room = false;
    bool last_lacked_room = false;
    for (const auto& candidate : policy_.candidates) {
      if (unit.groups.empty()) return;
      if (!candidate.is_overflow || last_lacked_room) {
        const bool is_open = candidate.asked_for || opens(candidate.device, unit, log);
        last_lacked_room = !is_open || !offer(open(candidate.device), unit);
        lacks_room |= is_open && last_lacked_room;
      }
      offer_to_fallbacks(candidate, unit, lacks_room, log);
    }
    if (unit.groups.empty()) return;
    const Node& first = graph_.nodes()[unit.groups.front().front()];
    fail(lacks_room ? ErrorKind::out_of_memory : ErrorKind::unsupported,
         "no backend can run {} ({}){}{}", first.name, first.op_name(),
         reasons(unit.groups.front()),
         lacks_room ? "\nAdd cpu to the backends to run the rest there, or lower context." : "");
  }

  void offer_to_fallbacks(const PlacementPolicy::Candidate& candidate, PlacementUnit& unit,
                          bool& lacks_room, const Log& log) {
    for (const Fallback& start : candidate.fallbacks) {
      if (unit.groups.empty()) return;
      const DeviceRef next{start()};
      // Another build for a device that is full would book the same memory twice.
      if (!next.backend || (lacks_room && !next.info().shares_host_memory())) continue;
      if (!opens(next, unit, log)) continue;
      lacks_room |= !offer(open(next), unit);
      if (open(next).serves) served_by_fallback_.insert(candidate.device.backend.get());
    }
  }

  OpenDevice* device_of_input(size_t node) const {
    const ValueId input = graph_.nodes()[node].inputs.front().value;
    while (node-- > 0) {
      if (std::ranges::count(graph_.nodes()[node].outputs, input, &Operand::value) > 0)
        return device_of_[node];
    }
    return nullptr;
  }

  /// Moves the groups that the device accepts out of the unit. False if it has no room for them.
  bool offer(OpenDevice& opened, PlacementUnit& unit) {
    Groups accepted;
    Groups refused;
    for (const NodeGroup& group : unit.groups)
      (accepts(opened, group) ? accepted : refused).push_back(group);
    if (accepted.empty()) return true;
    const uint64_t cost = cost_of(opened, accepted);
    if (opened.budget && (opened.full_for == unit.kind || opened.taken + cost > *opened.budget)) {
      opened.full_for = unit.kind;
      const std::string reason = fmt::format("no room in its {}", size_text(*opened.budget));
      for (const NodeGroup& group : accepted) refuse(opened, group, group.front(), reason);
      return false;
    }
    take(opened, accepted);
    unit.groups = std::move(refused);
    return true;
  }

  /// Whether the device supports every node of the group. If not, it records the reason.
  bool accepts(OpenDevice& opened, const NodeGroup& group) {
    for (const size_t index : group) {
      const Support support = ask(*opened.device, graph_.nodes()[index]);
      if (!support.precision) {
        refuse(opened, group, index, support.refusal);
        return false;
      }
      placement_.nodes[index].precision = *support.precision;
    }
    return true;
  }

  void refuse(OpenDevice& opened, const NodeGroup& group, size_t refused_node,
              const std::string& reason) {
    for (const size_t member : group) {
      placement_.nodes[member].refusals.push_back({opened.device->ref().name(), reason});
    }
    if (opened.first_refusal.empty()) {
      opened.first_refusal = fmt::format("{}: {}", graph_.nodes()[refused_node].name, reason);
    }
  }

  Support ask(Device& device, const Node& node) const {
    Support support = device.supports(AbiNode(graph_, node, weights_).get(), limits_);
    if (support.precision && *support.precision < policy_.min_precision) {
      return {.refusal = fmt::format("it computes this in {}, below the minimum precision {}",
                                     name_of(*support.precision), name_of(policy_.min_precision))};
    }
    return support;
  }

  std::set<WeightId> weights_of(const Groups& groups) const {
    std::set<WeightId> ids;
    for (const NodeGroup& group : groups) {
      for (const size_t node : group) {
        for (const std::optional<WeightId>& id : graph_.nodes()[node].weights) {
          if (id) ids.insert(*id);
        }
      }
    }
    return ids;
  }

  uint64_t cost_of(const OpenDevice& opened, const Groups& groups) const {
    if (!opened.budget) return 0;
    uint64_t bytes = 0;
    for (const WeightId id : weights_of(groups)) {
      if (!opened.weights.contains(id)) bytes += opened.device->measure_weight(weights_[id]).bytes;
    }
    for (const NodeGroup& group : groups) {
      for (const size_t node : group) bytes += kept_bytes(graph_, graph_.nodes()[node], limits_);
      const std::optional<PoolId> pool = graph_.nodes()[group.front()].pool;
      if (!pool || constraints_.page_limits.empty()) continue;
      const tenon_pool_desc desc = describe_pool(graph_.pools()[*pool]);
      bytes += opened.device->measure_page(desc) * constraints_.page_limits[desc.group];
    }
    return bytes;
  }

  void take(OpenDevice& opened, const Groups& groups) {
    opened.taken += cost_of(opened, groups);
    if (opened.budget) opened.weights.merge(weights_of(groups));
    opened.serves = true;
    for (const NodeGroup& group : groups) {
      for (const size_t node : group) device_of_[node] = &opened;
    }
  }

  /// Opens a device, or warns and returns false: another program may have filled a GPU since its
  /// probe.
  bool opens(const DeviceRef& ref, const PlacementUnit& unit, const Log& log) {
    const std::string name = ref.name();
    try {
      if (!unopened_.contains(name)) open(ref);
    } catch (const Error& error) {
      opened_.erase({ref.backend.get(), ref.index});
      unopened_[name] = error.what();
      log.warn("{} is not used: {}", name, error.what());
    }
    if (!unopened_.contains(name)) return true;
    for (const NodeGroup& group : unit.groups) {
      for (const size_t node : group)
        placement_.nodes[node].refusals.push_back({name, unopened_[name]});
    }
    return false;
  }

  OpenDevice& open(const DeviceRef& ref) {
    OpenDevice& opened = opened_[{ref.backend.get(), ref.index}];
    if (opened.device) return opened;
    opened.device = std::make_unique<Device>(ref);
    if (const std::optional<uint64_t> free = opened.device->free_memory()) {
      opened.budget = *free - *free / 16;  // The rest is for allocators, which round sizes up.
      const auto reserved = constraints_.reserved.find(ref.name());
      if (reserved != constraints_.reserved.end()) opened.taken = reserved->second;
    }
    return opened;
  }

  std::string reasons(const NodeGroup& group) const {
    std::string text;
    for (const auto& [device, reason] : placement_.nodes[group.front()].refusals) {
      text += fmt::format("\n  {}: {}", device, reason);
    }
    return text;
  }

  /// Fails if a backend that the user named got no node, on any of its devices or fallbacks.
  void expect_requested_backends_used() const {
    for (const auto& candidate : policy_.candidates) {
      const DeviceRef& ref = candidate.device;
      if (served_by_fallback_.contains(ref.backend.get())) continue;
      const auto found = opened_.find({ref.backend.get(), ref.index});
      const auto serves = [&](const auto& other) {
        return other.first.first == ref.backend.get() && other.second.serves;
      };
      if (candidate.asked_for && found != opened_.end() && std::ranges::none_of(opened_, serves)) {
        fail(ErrorKind::unsupported, "{} was asked for, but can run no part of this model ({})",
             ref.name(), found->second.first_refusal);
      }
    }
  }

  /// Numbers the devices in the order of their first nodes.
  void number_devices() {
    for (const auto& [key, opened] : opened_) {
      if (opened.full_for) placement_.full_devices.push_back(opened.device->ref().name());
    }
    std::map<const OpenDevice*, size_t> numbers;
    for (size_t node = 0; node < device_of_.size(); ++node) {
      const auto [entry, is_new] = numbers.try_emplace(device_of_[node], numbers.size());
      placement_.nodes[node].device = entry->second;
      if (!is_new) continue;
      placement_.devices.push_back(std::move(device_of_[node]->device));
      placement_.budgets.push_back(device_of_[node]->budget);
    }
  }

  void cut_segments() {
    const std::vector<Placement::Decision>& nodes = placement_.nodes;
    std::vector<Placement::Segment>& segments = placement_.segments;
    for (size_t index = 0; index < nodes.size(); ++index) {
      const bool borders_overlap =
          nodes[index].overlaps_next || (index >= 2 && nodes[index - 2].overlaps_next);
      const bool begins_stage =
          index == 0 || graph_.nodes()[index].stage != graph_.nodes()[index - 1].stage;
      const Node& node = graph_.nodes()[index];
      const bool ends_turn =
          policy_.takes_short_turns && (node.op->is_matmul() || node.pool) &&
          placement_.devices[nodes[index].device]->ref().info().shares_host_memory();
      if (begins_stage || segments.back().device != nodes[index].device || borders_overlap ||
          ends_turn) {
        segments.push_back({nodes[index].device, index});
      }
      segments.back().end_node = index + 1;
    }
  }

  const Graph& graph_;
  const PlacementPolicy& policy_;
  const tenon_limits& limits_;
  const PlacementConstraints& constraints_;
  std::vector<tenon_weight_desc> weights_;
  std::map<std::pair<const Backend*, uint32_t>, OpenDevice> opened_;
  std::map<std::string, std::string> unopened_;  ///< The error, by device name.
  std::vector<OpenDevice*> device_of_;           ///< By node.
  std::set<const PlacementRule*> used_rules_;
  std::set<const Backend*> served_by_fallback_;
  Placement placement_;
};

}  // namespace

bool PlacementRule::matches(const Graph& graph, const Node& node) const {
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
  const auto has_layer = [&](const LayerRange& range) {
    return node.layer && range.first <= *node.layer && *node.layer <= range.last;
  };
  return passes(ops, [&](const std::string& op) { return op == node.op_name(); }) &&
         passes(layers, has_layer) && passes(encodings, has_encoding);
}

uint64_t kept_bytes(const Graph& graph, const Node& node, const tenon_limits& limits) {
  uint64_t bytes = 0;
  for (const Operand& output : node.outputs) {
    const ValueInfo& value = graph.values()[output.value];
    const uint64_t rows = value.rows_in(limits);
    if (value.is_kept) bytes += rows * value.columns * sizeof(float);
  }
  return bytes;
}

Placement place(const Graph& graph, const PlacementPolicy& policy, const tenon_limits& limits,
                const Log& log, const PlacementConstraints& constraints) {
  return Placer(graph, policy, limits, constraints).run(log);
}

}  // namespace tenon
