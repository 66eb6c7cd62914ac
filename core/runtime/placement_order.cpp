#include "core/runtime/placement_order.hpp"

#include <map>
#include <utility>

namespace tenon {
namespace {

using Kind = PlacementUnit::Kind;

std::vector<NodeGroup> group_by_pool(const Graph& graph) {
  std::vector<NodeGroup> groups;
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

Kind kind_of(const Node& node, bool is_after_a_layer) {
  if (node.has_experts()) return Kind::experts;
  if (node.op->moe_role == MoeRole::combine) return Kind::moe_combine;
  if (node.layer) return Kind::layer;
  return is_after_a_layer ? Kind::head : Kind::embedding;
}

}  // namespace

std::vector<PlacementUnit> placement_order(const Graph& graph) {
  std::map<std::pair<Kind, size_t>, std::vector<NodeGroup>> sorted;
  bool is_after_a_layer = false;
  for (NodeGroup& group : group_by_pool(graph)) {
    const Node& node = graph.nodes()[group.front()];
    is_after_a_layer |= node.layer.has_value();
    const Kind kind = kind_of(node, is_after_a_layer);
    const size_t key = kind == Kind::moe_combine ? group.front() : node.layer.value_or(0);
    sorted[{kind, key}].push_back(std::move(group));
  }
  std::vector<PlacementUnit> units;
  units.reserve(sorted.size());
  for (auto& [key, groups] : sorted) units.push_back({key.first, std::move(groups)});
  return units;
}

}  // namespace tenon
