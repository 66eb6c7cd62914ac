#include "core/runtime/thread_plan.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "core/support/error.hpp"

namespace tenon {
namespace {

/// Fewer threads cannot use up one node's bandwidth, so they are left to the system.
constexpr uint32_t fewest_to_spread = 8;

/// A core for each hardware thread, in the order that they are worth using: a core's second thread
/// after every first, fast cores before slow ones, and the NUMA nodes in turn.
std::vector<const Core*> seats_by_merit(std::span<const Core> cores) {
  std::map<std::tuple<size_t, int, unsigned>, uint32_t> taken;
  std::map<std::tuple<size_t, int, uint32_t, unsigned>, const Core*> ranked;
  for (const Core& core : cores) {
    for (size_t sibling = 0; sibling < core.cpus.size(); ++sibling) {
      const uint32_t turn = taken[{sibling, core.speed, core.numa_node}]++;
      ranked[{sibling, -core.speed, turn, core.numa_node}] = &core;
    }
  }
  std::vector<const Core*> seats;
  seats.reserve(ranked.size());
  for (const auto& [merit, core] : ranked) seats.push_back(core);
  return seats;
}

std::vector<unsigned> cpus_on(std::span<const Core> cores, unsigned numa_node) {
  std::vector<unsigned> cpus;
  for (const Core& core : cores) {
    if (core.numa_node == numa_node) cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
  }
  return cpus;
}

}  // namespace

ThreadPlan plan_threads(uint32_t requested, std::span<const Core> cores,
                        std::optional<uint32_t> quota) {
  if (requested > max_threads) {
    fail(ErrorKind::invalid_argument, "threads is {}, but at most {} are allowed", requested,
         max_threads);
  }
  const std::vector<const Core*> best = seats_by_merit(cores);
  const size_t allowed = std::min(quota.value_or(max_threads), max_threads);
  const size_t threads = requested != 0 ? requested : std::min(cores.size(), allowed);

  std::vector<const Core*> seats(threads, best.front());
  if (threads >= std::min<size_t>(fewest_to_spread, cores.size())) {
    for (size_t member = 0; member < threads; ++member) seats[member] = best[member % best.size()];
  }
  std::multimap<unsigned, const Core*> by_node;
  for (const Core* seat : seats) by_node.emplace(seat->numa_node, seat);
  std::ranges::copy(std::views::values(by_node), seats.begin());

  // A pool that leaves cores free is not bound to cores: every such process would pick the same.
  const bool has_own_cores = threads >= cores.size() && threads <= best.size();
  const bool is_spread = seats.front()->numa_node != seats.back()->numa_node;
  ThreadPlan plan{.spin = threads <= std::min(best.size(), allowed)};
  for (const Core* seat : seats) {
    if (plan.system_nodes.empty() || plan.system_nodes.back() != seat->numa_node) {
      plan.system_nodes.push_back(seat->numa_node);
    }
    plan.numa_nodes.push_back(static_cast<uint32_t>(plan.system_nodes.size() - 1));
    std::vector<unsigned>& cpus = plan.cpus.emplace_back();
    if (has_own_cores) {
      cpus = seat->cpus;
    } else if (is_spread) {
      cpus = cpus_on(cores, seat->numa_node);
    }
  }
  return plan;
}

}  // namespace tenon
