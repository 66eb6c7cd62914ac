#include "host/api/explanation.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/core.h>

#include "core/engine/model/plan_memory.hpp"

namespace tenon::library {
namespace {

/// Gathers facts about nodes into as few rows as say them exactly.
template <class Fact>
class Folder {
 public:
  using Row = Explanation::Row<Fact>;

  /// Joins the node to its namesakes in other layers, where they have the same fact.
  void add(const Node& node, const Fact& fact) {
    const std::string name = node.layer ? node.name.substr(node.name.rfind('.') + 1) : node.name;
    auto row = std::ranges::find_if(rows_, [&](const Row& other) {
      return other.nodes.names.front() == name && other.nodes.op == node.op_name() &&
             other.nodes.layers.empty() != node.layer.has_value() && other.fact == fact;
    });
    if (row == rows_.end()) row = rows_.insert(row, {{std::string(node.op_name()), {name}}, fact});
    if (!node.layer) return;
    std::vector<uint32_t>& layers = row->nodes.layers;
    if (!std::ranges::binary_search(layers, *node.layer)) {
      layers.insert(std::ranges::upper_bound(layers, *node.layer), *node.layer);
    }
  }

  /// Joins the rows that differ only in their name.
  std::vector<Row> fold() const {
    std::vector<Row> folded;
    for (const Row& row : rows_) {
      const auto like = std::ranges::find_if(folded, [&](const Row& other) {
        return other.nodes.op == row.nodes.op && other.nodes.layers == row.nodes.layers &&
               other.fact == row.fact;
      });
      if (like == folded.end()) {
        folded.push_back(row);
      } else {
        like->nodes.names.push_back(row.nodes.names.front());
      }
    }
    return folded;
  }

 private:
  std::vector<Row> rows_;
};

std::string device_name(const Placement& placement, size_t device) {
  return placement.devices[device]->ref().name();
}

void explain_nodes(const Executor& executor, Explanation& out) {
  const Placement& placement = executor.placement();
  Folder<Explanation::Placed> ops;
  Folder<Explanation::Refused> refusals;
  for (size_t index = 0; index < placement.nodes.size(); ++index) {
    const Node& node = executor.graph().nodes()[index];
    const Placement::Decision& decision = placement.nodes[index];
    ops.add(node, {device_name(placement, decision.device),
                   std::string(name_of(decision.precision)), decision.rule});
    for (const auto& [device, reason] : decision.refusals) refusals.add(node, {device, reason});
  }
  out.ops = ops.fold();
  out.refusals = refusals.fold();
}

void explain_segments(const Executor& executor, Explanation& out) {
  const std::span<const Node> nodes = executor.graph().nodes();
  for (const auto& [device, first, end] : executor.placement().segments) {
    out.segments.push_back({device_name(executor.placement(), device), nodes[first].name,
                            nodes[end - 1].name, end - first});
  }
}

/// Every value of a language model's graph comes from a node, and is listed under that.
void explain_copies(const Executor& executor, Explanation& out) {
  using Route = std::pair<std::string, std::string>;
  const Graph& graph = executor.graph();
  const Placement& placement = executor.placement();
  std::vector<std::vector<Route>> routes(graph.values().size());
  for (size_t index = 0; index < placement.segments.size(); ++index) {
    const std::string device = device_name(placement, placement.segments[index].device);
    const Boundaries::Bindings& boundary = executor.boundaries().segments[index];
    for (const auto& copy : boundary.uploads) routes[copy.value].emplace_back("host", device);
    for (const auto& copy : boundary.downloads) routes[copy.value].emplace_back(device, "host");
  }

  Folder<Explanation::Copied> copies;
  for (const Node& node : graph.nodes()) {
    std::map<Route, uint64_t> bytes;
    for (const Operand& output : node.outputs) {
      for (const Route& route : routes[output.value])
        bytes[route] += output.columns * sizeof(float);
    }
    for (const auto& [route, sum] : bytes) copies.add(node, {route.first, route.second, sum});
  }
  out.copies = copies.fold();
}

/// While a token is within every window. A recurrent state does not grow.
uint64_t bytes_per_token(const DeviceMemory& memory, std::span<const PageBudget> budgets) {
  uint64_t bytes = 0;
  for (size_t group = 0; group < budgets.size(); ++group) {
    if (!budgets[group].retention.recurrent) bytes += memory.page[group] / page_tokens;
  }
  return bytes;
}

void explain_memory(const Model& model, Explanation& out) {
  const Executor& executor = model.executor();
  const std::vector<DeviceMemory> memory = executor.memory();
  for (size_t index = 0; index < memory.size(); ++index) {
    const DeviceRef& device = executor.placement().devices[index]->ref();
    out.devices.push_back(
        {.name = device.name(),
         .description = device.info().description,
         .memory_domain = device.info().memory_domain,
         .weight_bytes = memory[index].weights,
         .cache_bytes_per_token = bytes_per_token(memory[index], model.page_budgets()),
         .cache_limit_bytes = cache_limit(memory[index], model.page_budgets()),
         .scratch_bytes = memory[index].scratch});
  }
  for (const Boundaries::Slot& slot : executor.boundaries().slots) {
    if (!slot.device) out.host_buffer_bytes += slot.bytes;
  }
}

}  // namespace

Explanation explain(const Model& model) {
  Explanation explanation{
      .family = model.config().family,
      .kv_type = std::string(kv_type_names.at(static_cast<size_t>(model.options().kv_type))),
      .layers = model.config().layers,
      .context = model.options().context,
      .cache_tokens = model.options().cache_tokens};
  explain_nodes(model.executor(), explanation);
  explain_segments(model.executor(), explanation);
  explain_copies(model.executor(), explanation);
  explain_memory(model, explanation);
  return explanation;
}

std::string fold_ranges(std::span<const uint32_t> numbers) {
  std::string text;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += fmt::format("{}{}", first > 0 ? "," : "", numbers[first]);
    if (last > first) text += fmt::format("-{}", numbers[last]);
  }
  return text;
}

}  // namespace tenon::library
