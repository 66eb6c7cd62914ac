#include "core/runtime/expert_split.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/runtime/abi_node.hpp"
#include "core/support/error.hpp"

namespace tenon {

ExpertDivision::ExpertDivision(const Graph& graph, const PlacementPolicy& policy, const Log& log)
    : graph_(graph), split_(*policy.split) {
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    const auto decides = [&](const PlacementRule& rule) { return rule.matches(graph, node); };
    if (!node.has_experts() || !node.layer || std::ranges::any_of(policy.rules, decides)) {
      continue;
    }
    const size_t experts = node.expert_count();
    const auto counts = split_.counts.find(*node.layer);
    const size_t counted = counts == split_.counts.end() ? 0 : counts->second.size();
    if (counted != experts) {
      fail(ErrorKind::invalid_argument,
           "{}: {} counts {} experts in layer {}, but this model has {}; record it again with "
           "`tenon routing`",
           split_.origin, split_.profile, counted, *node.layer, experts);
    }
    Layer& layer =
        layers_.emplace_back(Layer{index, &counts->second, std::vector<uint32_t>(experts)});
    std::iota(layer.ranking.begin(), layer.ranking.end(), 0);
    std::ranges::sort(layer.ranking, std::greater(),
                      [&](uint32_t id) { return std::pair(counts->second[id], ~id); });
  }
  if (layers_.empty())
    log.warn("{}: backends.split divides no experts of this model", split_.origin);
}

/// The fewest hot experts that minimize the layer's latency: the longer of the two devices' times.
size_t ExpertDivision::balanced_count(const Layer& layer) const {
  const double all = std::accumulate(layer.counts->begin(), layer.counts->end(), 0.0);
  double hot = 0;
  double shortest = all;
  size_t best = 1;
  for (size_t count = 1; count <= layer.ranking.size(); ++count) {
    hot += static_cast<double>((*layer.counts)[layer.ranking[count - 1]]);
    const double longer = std::max(hot / split_.speed_ratio, all - hot);
    if (longer >= shortest) continue;
    shortest = longer;
    best = count;
  }
  return best;
}

void ExpertDivision::promote(Device& faster, uint64_t room, uint64_t excess) {
  struct Promotion {
    bool lowers_latency;
    uint64_t uses;
    uint64_t bytes;
    Layer* layer;
  };
  std::vector<tenon_weight_desc> weights = describe_weights(graph_);
  std::vector<Promotion> promotions;
  for (Layer& layer : layers_) {
    const Node& node = graph_.nodes()[layer.node];
    add_uses(node, weights);
    const size_t balanced = balanced_count(layer);
    for (size_t rank = layer.hot; rank < layer.ranking.size(); ++rank) {
      uint64_t size = 0;
      for (const auto& weight : std::span(node.weights)
                                    .subspan(size_t{layer.ranking[rank]} * TENON_WEIGHTS_PER_EXPERT,
                                             TENON_WEIGHTS_PER_EXPERT)) {
        if (weight) size += faster.measure_weight(weights[*weight]).bytes;
      }
      promotions.push_back({rank < balanced, (*layer.counts)[layer.ranking[rank]], size, &layer});
    }
  }
  // A greedy knapsack. An expert saves its uses times its size, so the gain per byte is its uses.
  std::ranges::sort(promotions, std::greater(), [](const Promotion& promotion) {
    return std::tuple(promotion.lowers_latency, promotion.uses, ~promotion.layer->node);
  });
  for (const Promotion& promotion : promotions) {
    if (promotion.bytes > room || (!promotion.lowers_latency && excess == 0)) continue;
    room -= promotion.bytes;
    excess -= std::min(excess, promotion.bytes);
    ++promotion.layer->hot;
  }
}

Pins ExpertDivision::apply(Graph& graph) const {
  // A CPU device runs synchronously, so the asynchronous one must be launched first to overlap.
  const bool hot_leads = !split_.faster.info().shares_host_memory();
  Pins pins;
  size_t added = 0;
  for (const Layer& layer : layers_) {
    const size_t node = layer.node + added;
    const auto middle = layer.ranking.begin() + layer.hot;
    if (middle == layer.ranking.end()) {
      pins[node] = {split_.faster, split_.origin};
      continue;
    }
    const Graph::ExpertPart hot{"hot_experts", {layer.ranking.begin(), middle}};
    const Graph::ExpertPart cold{"cold_experts", {middle, layer.ranking.end()}};
    graph.split_experts(node, hot_leads ? hot : cold, hot_leads ? cold : hot);
    pins[node] = {hot_leads ? split_.faster : split_.slower, split_.origin, true};
    pins[node + 1] = {hot_leads ? split_.slower : split_.faster, split_.origin};
    added += 2;
  }
  return pins;
}

}  // namespace tenon
