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

/// Lists each core once for each of its hardware threads, best first: SMT siblings last,
/// performance cores before efficiency cores, and round-robin over the NUMA nodes.
std::vector<const Core*> cores_by_preference(std::span<const Core> cores) {
  std::map<std::tuple<size_t, int, unsigned>, uint32_t> taken;
  std::map<std::tuple<size_t, int, uint32_t, unsigned>, const Core*> ranked;
  for (const Core& core : cores) {
    for (size_t sibling = 0; sibling < core.cpus.size(); ++sibling) {
      const uint32_t round_robin = taken[{sibling, core.speed, core.numa_node}]++;
      ranked[{sibling, -core.speed, round_robin, core.numa_node}] = &core;
    }
  }
  std::vector<const Core*> assigned;
  assigned.reserve(ranked.size());
  for (const auto& [key, core] : ranked) assigned.push_back(core);
  return assigned;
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
  const std::vector<const Core*> best = cores_by_preference(cores);
  const size_t allowed = std::min(quota.value_or(max_threads), max_threads);
  const size_t threads = requested != 0 ? requested : std::min(cores.size(), allowed);

  std::vector<const Core*> assigned(threads, best.front());
  if (threads >= std::min<size_t>(fewest_to_spread, cores.size())) {
    for (size_t member = 0; member < threads; ++member)
      assigned[member] = best[member % best.size()];
  }
  std::multimap<unsigned, const Core*> by_node;
  for (const Core* home : assigned) by_node.emplace(home->numa_node, home);
  std::ranges::copy(std::views::values(by_node), assigned.begin());

  // A pool that leaves cores free is not pinned, or several processes would all pick the same ones.
  const bool has_own_cores = threads >= cores.size() && threads <= best.size();
  const bool is_spread = assigned.front()->numa_node != assigned.back()->numa_node;
  ThreadPlan plan{.spin = threads <= std::min(best.size(), allowed)};
  for (const Core* home : assigned) {
    if (plan.system_nodes.empty() || plan.system_nodes.back() != home->numa_node) {
      plan.system_nodes.push_back(home->numa_node);
    }
    plan.numa_nodes.push_back(static_cast<uint32_t>(plan.system_nodes.size() - 1));
    std::vector<unsigned>& cpus = plan.cpus.emplace_back();
    if (has_own_cores) {
      cpus = home->cpus;
    } else if (is_spread) {
      cpus = cpus_on(cores, home->numa_node);
    }
  }
  return plan;
}

}  // namespace tenon
