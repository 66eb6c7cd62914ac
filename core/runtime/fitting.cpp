#include "core/runtime/fitting.hpp"

#include <algorithm>
#include <utility>

#include "core/runtime/expert_split.hpp"
#include "core/support/error.hpp"
#include "core/support/size_text.hpp"

namespace tenon {
namespace {

constexpr int max_rounds = 8;

uint64_t total_bytes(const DeviceMemory& memory, std::span<const uint32_t> pages) {
  return memory.weights + memory.cache(pages) + memory.scratch;
}

/// The part of a device's scratch that place() does not count.
uint64_t uncounted_bytes(const Graph& graph, const Fit& fit, size_t device,
                         const tenon_limits& limits) {
  uint64_t kept = 0;
  for (size_t node = 0; node < graph.nodes().size(); ++node) {
    if (fit.placement.nodes[node].device == device)
      kept += kept_bytes(graph, graph.nodes()[node], limits);
  }
  return fit.memory[device].scratch - std::min(kept, fit.memory[device].scratch);
}

/// Iterates placement to a fixed point. A device's scratch depends on what it runs, so each round
/// reserves the scratch that the previous one measured. `unchecked` may end over its budget.
Fit fit_pinned(const Graph& graph, const PlacementPolicy& policy, const Demands& demands, Pins pins,
               const Log& log, const DeviceRef& unchecked = {}) {
  PlacementConstraints constraints{.page_limits = demands.page_limits, .pins = std::move(pins)};
  for (int round = 1;; ++round) {
    Fit result{place(graph, policy, demands.limits, round == 1 ? log : Log(), constraints)};
    result.memory = measure_footprints(graph, result.placement, demands.limits, demands.weights);
    bool fits = true;
    for (size_t index = 0; index < result.memory.size(); ++index) {
      const DeviceRef& device = result.placement.devices[index]->ref();
      const DeviceMemory& memory = result.memory[index];
      const std::optional<uint64_t> budget = result.placement.budgets[index];
      if (!budget || device == unchecked || total_bytes(memory, demands.page_limits) <= *budget)
        continue;
      const uint64_t uncounted = uncounted_bytes(graph, result, index, demands.limits);
      if (constraints.reserved[device.name()] >= uncounted || round == max_rounds) {
        fail(ErrorKind::out_of_memory,
             "{} has room for {}, but what is placed on it takes {} of weights, {} of cache and {} "
             "to work in; send less to it, or lower context or step_rows",
             device.name(), size_text(*budget), size_text(memory.weights),
             size_text(memory.cache(demands.page_limits)), size_text(memory.scratch));
      }
      constraints.reserved[device.name()] = uncounted;
      fits = false;
    }
    if (fits) return result;
  }
}

/// Scratch grows a little with what is added to a device.
uint64_t with_margin(uint64_t bytes, uint64_t budget) { return bytes + budget / 64; }

}  // namespace

Fit fit(Graph& graph, const PlacementPolicy& policy, const Demands& demands, const Log& log) {
  if (!policy.split) return fit_pinned(graph, policy, demands, {}, log);
  const ExpertSplit& split = *policy.split;
  ExpertDivision division(graph, policy, log);

  // Place with one hot expert in each layer first, to measure the faster device's fixed costs.
  Graph minimal_graph = graph;
  const Pins first_pins = division.apply(minimal_graph);
  const Fit least = fit_pinned(minimal_graph, policy, demands, first_pins, log, split.slower);
  Device* faster = nullptr;
  uint64_t room = UINT64_MAX;
  uint64_t excess = 0;
  for (size_t index = 0; index < least.memory.size(); ++index) {
    Device& device = *least.placement.devices[index];
    if (device.ref() == split.faster) faster = &device;
    const std::optional<uint64_t> budget = least.placement.budgets[index];
    if (!budget) continue;
    const uint64_t taken =
        with_margin(total_bytes(least.memory[index], demands.page_limits), *budget);
    if (device.ref() == split.faster) room = *budget - std::min(*budget, taken);
    if (device.ref() == split.slower) excess = taken - std::min(*budget, taken);
  }
  if (faster != nullptr) division.promote(*faster, room, excess);
  const Pins pins = division.apply(graph);
  return fit_pinned(graph, policy, demands, pins, {});
}

bool leaves_room(uint64_t budget, const DeviceMemory& memory, std::span<const uint32_t> pages) {
  return with_margin(total_bytes(memory, pages), budget) <= budget;
}

}  // namespace tenon
