#include "core/runtime/footprint.hpp"

#include <algorithm>
#include <deque>
#include <functional>
#include <numeric>
#include <set>

#include "core/runtime/abi_node.hpp"
#include "core/runtime/boundaries.hpp"
#include "core/runtime/weight_streaming.hpp"

namespace tenon {
namespace {

/// Estimates scratch as the four widest values, since plans keep only a few alive at a time.
uint64_t guess_scratch(const Graph& graph, uint32_t rows) {
  std::vector<uint64_t> widths;
  for (const ValueInfo& value : graph.values()) {
    if (value.rows == RowSet::all) widths.push_back(value.columns);
  }
  std::ranges::sort(widths, std::greater());
  widths.resize(4);
  return std::reduce(widths.begin(), widths.end()) * rows * sizeof(float);
}

class FootprintMeter {
 public:
  FootprintMeter(const Graph& graph, const Placement& placement, const tenon_limits& limits)
      : graph_(graph),
        placement_(placement),
        limits_(limits),
        boundaries_(plan_boundaries(graph, placement, limits)) {}

  DeviceMemory measure(size_t index, WeightMode mode) const {
    Device& device = *placement_.devices[index];
    std::vector<tenon_weight_desc> weights = describe_weights(graph_);
    std::set<PoolId> pools;
    for (size_t node = 0; node < graph_.nodes().size(); ++node) {
      if (placement_.nodes[node].device != index) continue;
      add_uses(graph_.nodes()[node], weights);
      if (const std::optional<PoolId> pool = graph_.nodes()[node].pool) pools.insert(*pool);
    }

    DeviceMemory memory{.scratch = scratch_of(index, weights)};
    for (const Boundaries::Slot& slot : boundaries_.slots) {
      if (slot.device == index) memory.scratch += slot.bytes;
    }
    for (WeightId id = 0; id < weights.size(); ++id) {
      if (weights[id].uses == 0) continue;
      const Tensor& tensor = graph_.weights()[id];
      if (borrow_weight(device, weights[id], tensor, mode)) {
        memory.mapped += tensor.bytes();
      } else {
        memory.weights += device.measure_weight(weights[id]).bytes;
      }
    }
    for (const PoolId pool : pools) {
      const tenon_pool_desc desc = describe_pool(graph_.pools()[pool]);
      memory.page[desc.group] += device.measure_page(desc);
    }
    return memory;
  }

 private:
  uint64_t scratch_of(size_t device, std::span<const tenon_weight_desc> weights) const {
    Device::PlanSize all;
    for (size_t segment = 0; segment < placement_.segments.size(); ++segment) {
      if (placement_.segments[segment].device != device) continue;
      const std::optional<Device::PlanSize> size = measure_segment(segment, weights);
      if (!size) return guess_scratch(graph_, limits_.rows);
      all = {std::max(all.scratch_bytes, size->scratch_bytes), all.own_bytes + size->own_bytes};
    }
    return all.scratch_bytes + all.own_bytes;
  }

  std::optional<Device::PlanSize> measure_segment(
      size_t segment, std::span<const tenon_weight_desc> weights) const {
    const auto [device, first, end] = placement_.segments[segment];
    std::deque<AbiNode> described;
    std::vector<const tenon_node*> nodes;
    for (const Node& node : graph_.nodes().subspan(first, end - first)) {
      nodes.push_back(&described.emplace_back(graph_, node, weights).get());
    }
    std::vector<tenon_binding> bindings;
    for (const auto& binding : boundaries_.segments[segment].bindings) {
      bindings.push_back({.value = binding.value});
    }
    return placement_.devices[device]->measure_plan(
        {sizeof(tenon_segment), static_cast<uint32_t>(nodes.size()),
         static_cast<uint32_t>(bindings.size()), nodes.data(), bindings.data()},
        limits_);
  }

  const Graph& graph_;
  const Placement& placement_;
  const tenon_limits& limits_;
  Boundaries boundaries_;
};

}  // namespace

uint64_t DeviceMemory::cache(std::span<const uint32_t> pages) const {
  return std::inner_product(pages.begin(), pages.end(), page.begin(), uint64_t{0});
}

std::vector<DeviceMemory> measure_footprints(const Graph& graph, const Placement& placement,
                                             const tenon_limits& limits, WeightMode mode) {
  const FootprintMeter meter(graph, placement, limits);
  std::vector<DeviceMemory> memory(placement.devices.size());
  for (size_t index = 0; index < memory.size(); ++index) memory[index] = meter.measure(index, mode);
  return memory;
}

}  // namespace tenon
