#include "core/quantize/importance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/graph/graph.hpp"

namespace tenon {
std::vector<float> Importance::Entry::weights_of(size_t matrix) const {
  if (counts.size() == 1) matrix = 0;
  const size_t columns = sums.size() / counts.size();
  const std::span<const double> own = std::span(sums).subspan(matrix * columns, columns);
  const double mean = std::accumulate(own.begin(), own.end(), 0.0) / columns;
  if (!(counts[matrix] > 0 && mean > 0 && std::isfinite(mean))) return {};
  // Additive smoothing, stronger for few rows: a column unused on this text may matter on another.
  const double smoothing = 1e-3 + 4 / counts[matrix];
  std::vector<float> weights(columns);
  std::ranges::transform(own, weights.begin(), [&](double sum) { return sum / mean + smoothing; });
  return weights;
}

Importance guess_importance(const Graph& graph) {
  constexpr double pseudo_count = 8;
  Importance importance;
  std::map<ValueId, std::vector<double>> squares;
  for (const Node& node : graph.nodes()) {
    if (node.op->is_norm) {
      std::vector<double>& sums = squares[node.outputs[0].value];
      for (const std::optional<WeightId> id : node.weights) {
        const std::vector<float> vector =
            id ? read_floats(graph.weights()[*id]) : std::vector<float>();
        sums.resize(std::max(sums.size(), vector.size()));
        for (size_t i = 0; i < vector.size(); ++i) sums[i] += double{vector[i]} * vector[i];
      }
    }
    if (!node.op->is_matmul() || !squares.contains(node.inputs[0].value)) continue;
    for (size_t slot = 0; slot < (node.has_experts() ? expert_down_slot : node.weights.size());
         slot += 2) {
      if (!node.weights[slot]) continue;
      const Tensor& tensor = graph.weights()[*node.weights[slot]];
      const std::vector<double>& sums = squares.at(node.inputs[0].value);
      if (sums.size() == tensor.columns) importance.entries[tensor.name] = {{pseudo_count}, sums};
    }
  }
  return importance;
}

}  // namespace tenon
