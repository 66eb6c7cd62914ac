// The definition of the mixture-of-experts (MoE) ops: the router, the experts' MLPs and their sum.

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "kernels.hpp"

namespace tenon::reference {
namespace {

struct ExpertMlp {
  Projection gate;
  Projection up;
  Projection down;
};

/// The score of expert `e` in moe_route/2, before it is rounded.
double score_of(uint32_t scoring, std::span<const float> logits, uint32_t e) {
  if (scoring == TENON_SCORE_SIGMOID) return sigmoid(logits[e]);
  if (scoring == TENON_SCORE_SQRT_SOFTPLUS) return std::sqrt(softplus(logits[e]));
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit} - logits[e]);
  return 1 / total;
}

}  // namespace

// logits: [rows, experts], scales: [experts] -> ids and routing_weights: [rows, top_k]
KernelPointer moe_route(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t threads) {
  const auto op = attributes_of<tenon_moe_route_attributes>(node);
  const float* scales = vector_of(node, 0);
  const uint32_t count = node.inputs[0].columns;
  const uint32_t terms = op.normalizes != 0 ? op.ranks : count;
  return kernel_with<uint32_t>(count, threads, [=](const Call& call, uint32_t* order) {
    for (const uint32_t row : call.share(call.inputs[0].count)) {
      const float* logits = call.inputs[0][row];
      sort_by_rank(logits, count, order);

      const double largest = logits[order[0]];
      const auto score = [&](uint32_t rank) { return std::exp(logits[order[rank]] - largest); };
      double total = 0;
      for (uint32_t rank = 0; rank < terms; ++rank) total += score(rank);

      for (uint32_t rank = 0; rank < op.ranks; ++rank) {
        const double scale = scales != nullptr ? scales[order[rank]] : 1;
        call.outputs[0][row][rank] = static_cast<float>(order[rank]);
        call.outputs[1][row][rank] = static_cast<float>(score(rank) / total * scale);
      }
    }
  });
}

// The same, and bias: [experts], and optionally the ids: [rows, top_k]
KernelPointer scored_route(const tenon_node& node, const tenon_limits& /*limits*/,
                           uint32_t threads) {
  const auto op = attributes_of<tenon_moe_route_2_attributes>(node);
  const float* scales = vector_of(node, 0);
  const float* bias = vector_of(node, 1);
  const uint32_t count = node.inputs[0].columns;
  const uint32_t size = count / op.groups;
  return kernel_with<float>(2 * count + op.groups, threads, [=](const Call& call, float* keys) {
    float* group_keys = keys + count;
    auto* order = reinterpret_cast<uint32_t*>(group_keys + op.groups);
    for (const uint32_t row : call.share(call.inputs[0].count)) {
      const auto score = [&](uint32_t e) {
        return static_cast<float>(score_of(op.scoring, {call.inputs[0][row], count}, e));
      };
      for (uint32_t e = 0; e < count; ++e) keys[e] = score(e) + (bias != nullptr ? bias[e] : 0);
      if (op.groups > 1) {
        for (uint32_t group = 0; group < op.groups; ++group) {
          const float* own = keys + group * size;
          sort_by_rank(own, size, order);
          group_keys[group] =
              own[order[0]] + (op.scoring == TENON_SCORE_SOFTMAX ? 0 : own[order[1]]);
        }
        sort_by_rank(group_keys, op.groups, order);
        for (uint32_t rank = op.kept_groups; rank < op.groups; ++rank) {
          std::fill_n(keys + order[rank] * size, size, -std::numeric_limits<float>::infinity());
        }
      }
      sort_by_rank(keys, count, order);
      for (uint32_t rank = 0; rank < op.ranks && call.inputs.size() == 2; ++rank) {
        order[rank] = static_cast<uint32_t>(call.inputs[1][row][rank]);
      }

      double total = op.epsilon;
      for (uint32_t rank = 0; rank < op.ranks; ++rank) total += score(order[rank]);
      if (op.normalizes == 0) total = 1;
      for (uint32_t rank = 0; rank < op.ranks; ++rank) {
        const double scale = scales != nullptr ? scales[order[rank]] : 1;
        call.outputs[0][row][rank] = static_cast<float>(order[rank]);
        call.outputs[1][row][rank] = static_cast<float>(score(order[rank]) / total * scale);
      }
    }
  });
}

// x: [rows, columns], experts: [rows, top_k], each gate and up: [width, columns],
// each down: [columns, width] -> results: [rows, top_k * columns]
KernelPointer moe_experts(const tenon_node& node, const tenon_limits& /*limits*/,
                          uint32_t threads) {
  const auto op = attributes_of<tenon_moe_experts_attributes>(node);
  std::vector<ExpertMlp> experts;
  for (uint32_t i = 0; i < node.weight_count; i += TENON_WEIGHTS_PER_EXPERT) {
    experts.push_back(
        {Projection::of(node, i), Projection::of(node, i + 2), Projection::of(node, i + 4)});
  }
  const uint32_t columns = node.inputs[0].columns;
  const uint32_t top_k = node.inputs[1].columns;
  const uint32_t width =
      node.weight_descs[plugin::experts_of(node).front() * TENON_WEIGHTS_PER_EXPERT]->rows;

  const bool outputs_hidden = node.output_count > 1;

  const auto body = [=](const Call& call, double* hidden) {
    auto* decoded = reinterpret_cast<float*>(hidden + width);
    call.distribute(call.inputs[0].count * top_k, [&](uint32_t item) {
      const uint32_t row = item / top_k;
      const uint32_t rank = item % top_k;
      const float* x = call.inputs[0][row];
      float* y = call.outputs[0][row] + rank * columns;
      const double index = call.inputs[1][row][rank];
      if (!(index >= 0 && index < static_cast<double>(experts.size())) ||
          experts[static_cast<size_t>(index)].gate.matrix == nullptr) {
        std::fill_n(y, columns, 0.0F);
        if (outputs_hidden) std::fill_n(call.outputs[1][row] + rank * width, width, 0.0F);
        return;
      }
      const auto& [gate, up, down] = experts[static_cast<size_t>(index)];
      for (uint32_t n = 0; n < width; ++n) {
        const double gated = gate.column(n, x, decoded);
        const double factor = up.matrix != nullptr ? up.column(n, x, decoded) : 1;
        hidden[n] = activate(op.activation, gated, factor);
        if (outputs_hidden) call.outputs[1][row][rank * width + n] = static_cast<float>(hidden[n]);
      }
      for (uint32_t n = 0; n < columns; ++n) {
        y[n] = static_cast<float>(down.column(n, hidden, decoded));
      }
    });
  };
  return kernel_with<double>(size_t{width} * 2 + columns, threads, body);
}

// results: [rows, top_k * columns], routing_weights: [rows, top_k] -> y: [rows, columns]
KernelPointer moe_combine(const tenon_node& /*node*/, const tenon_limits& /*limits*/,
                          uint32_t /*threads*/) {
  return for_each_row([](const Call& call, uint32_t row) {
    const uint32_t columns = call.outputs[0].columns;
    for (uint32_t i = 0; i < columns; ++i) {
      double sum = 0;
      for (uint32_t rank = 0; rank < call.inputs[1].columns; ++rank) {
        sum += double{call.inputs[1][row][rank]} * call.inputs[0][row][rank * columns + i];
      }
      call.outputs[0][row][i] = static_cast<float>(sum);
    }
  });
}

}  // namespace tenon::reference
