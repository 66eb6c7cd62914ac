#include "core/runtime/boundaries.hpp"

#include <map>
#include <set>
#include <utility>

namespace tenon {
namespace {

/// A device with its own memory, or nothing for the host's.
using Domain = std::optional<size_t>;

class BoundaryPlanner {
 public:
  BoundaryPlanner(const Graph& graph, const Placement& placement, const tenon_limits& limits)
      : graph_(graph), placement_(placement), limits_(limits), readers_(graph.values().size()) {
    for (size_t segment = 0; segment < placement.segments.size(); ++segment) {
      for (const Node& node : nodes_of(segment)) {
        for (const Operand& input : node.inputs) readers_[input.value].insert(segment);
      }
    }
    plan_.host_slots.resize(graph.values().size());
  }

  Boundaries run() && {
    for (ValueId value = 0; value < graph_.values().size(); ++value) {
      if (graph_.values()[value].is_input) acquire(value, std::nullopt);
    }
    for (size_t segment = 0; segment < placement_.segments.size(); ++segment) {
      // Stages may be in flight at once, so they share no slot.
      if (segment > 0 && nodes_of(segment)[0].stage != nodes_of(segment - 1)[0].stage)
        free_.clear();
      plan_.segments.push_back(plan_segment(segment));
      if (!placement_.overlaps_next(segment)) release_after(segment);
    }
    return std::move(plan_);
  }

 private:
  std::span<const Node> nodes_of(size_t segment) const {
    const auto& [device, first, end] = placement_.segments[segment];
    return graph_.nodes().subspan(first, end - first);
  }

  Domain domain_of(size_t segment) const {
    const size_t device = placement_.segments[segment].device;
    if (placement_.devices[device]->ref().info().shares_host_memory()) return std::nullopt;
    return device;
  }

  Boundaries::Bindings plan_segment(size_t segment) {
    Boundaries::Bindings planned;
    std::set<ValueId> seen;
    for (const Node& node : nodes_of(segment)) {
      for (const Operand& input : node.inputs) {
        if (seen.insert(input.value).second) bind_input(input.value, domain_of(segment), planned);
      }
      for (const Operand& output : node.outputs) {
        seen.insert(output.value);
        bind_output(output.value, segment, planned);
      }
    }
    return planned;
  }

  void bind_input(ValueId value, Domain domain, Boundaries::Bindings& planned) {
    if (!live_.contains({value, domain})) {
      planned.uploads.push_back({value, *plan_.host_slots[value], acquire(value, domain)});
    }
    planned.bindings.push_back({value, live_.at({value, domain})});
  }

  void bind_output(ValueId value, size_t segment, Boundaries::Bindings& planned) {
    const Domain domain = domain_of(segment);
    bool leaves_segment = graph_.values()[value].is_kept;
    bool leaves_domain = leaves_segment;
    for (const size_t reader : readers_[value]) {
      leaves_segment |= reader != segment;
      leaves_domain |= domain_of(reader) != domain;
    }
    if (!leaves_segment) return;
    const size_t slot = acquire(value, domain);
    planned.bindings.push_back({value, slot});
    if (domain && leaves_domain) {
      planned.downloads.push_back({value, acquire(value, std::nullopt), slot});
    }
  }

  size_t acquire(ValueId id, Domain domain) {
    const ValueInfo& value = graph_.values()[id];
    const size_t rows = value.rows_in(limits_);
    const size_t bytes = rows * value.columns * sizeof(float);
    size_t slot = plan_.slots.size();
    if (const auto spare = free_.find({domain, bytes}); spare != free_.end()) {
      slot = spare->second;
      free_.erase(spare);
    } else {
      plan_.slots.push_back({domain, bytes});
    }
    if (!domain) plan_.host_slots[id] = slot;
    return live_[{id, domain}] = slot;
  }

  void release_after(size_t segment) {
    std::erase_if(live_, [&](const auto& entry) {
      const auto [id, domain] = entry.first;
      const ValueInfo& value = graph_.values()[id];
      if (!domain && (value.is_input || value.is_kept)) return false;
      if (readers_[id].upper_bound(segment) != readers_[id].end()) return false;
      free_.insert({{domain, plan_.slots[entry.second].bytes}, entry.second});
      return true;
    });
  }

  const Graph& graph_;
  const Placement& placement_;
  const tenon_limits& limits_;
  std::vector<std::set<size_t>> readers_;  ///< By value, the segments that read it.
  std::map<std::pair<ValueId, Domain>, size_t> live_;
  std::multimap<std::pair<Domain, size_t>, size_t> free_;  ///< Slots, by domain and size.
  Boundaries plan_;
};

}  // namespace

Boundaries plan_boundaries(const Graph& graph, const Placement& placement,
                           const tenon_limits& limits) {
  return BoundaryPlanner(graph, placement, limits).run();
}

}  // namespace tenon
