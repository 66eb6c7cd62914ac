// The MoE routers, by logits or by scores, and the sum of the experts' results by their
// routing weights. Argmax is here too, as a top-1 in the router's order.

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "math.hpp"
#include "ops/row_kernel.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

bool ranks_above(float a, float b) { return !(a <= b) && !std::isnan(b); }

/// An insertion sort that keeps only the top k, so most keys cost one comparison.
void select_top_k(std::span<const float> keys, uint32_t top_k, float* ids, float* best) {
  for (uint32_t id = 0; id < keys.size(); ++id) {
    uint32_t rank = std::min(id, top_k);
    for (; rank > 0 && ranks_above(keys[id], best[rank - 1]); --rank) {
      if (rank == top_k) continue;
      best[rank] = best[rank - 1];
      ids[rank] = ids[rank - 1];
    }
    if (rank == top_k) continue;
    best[rank] = keys[id];
    ids[rank] = static_cast<float>(id);
  }
}

class MoeRouteKernel final : public plugin::RowKernel {
 public:
  MoeRouteKernel(const tenon_node& node, uint32_t threads)
      : RowKernel(by_whole_row),
        op_(plugin::attributes_of<tenon_moe_route_attributes>(node)),
        scales_(plugin::vector_of(node, 0)),
        experts_(node.inputs[0].columns),
        threads_(threads),
        scores_{.thread_bytes = round_up(experts_ * sizeof(float), cache_line)} {}

  size_t workspace_bytes() const override { return threads_ * scores_.thread_bytes; }

  void run_part(const plugin::Call& call, plugin::RowPart part) const noexcept override {
    const float* logits = call.inputs[0][part.row];
    float* top_k_ids = call.outputs[0][part.row];
    float* routing_weights = call.outputs[1][part.row];
    select_top_k({logits, experts_}, op_.ranks, top_k_ids, routing_weights);

    const float largest = routing_weights[0];
    score(routing_weights, op_.ranks, largest, routing_weights);
    float total = sum_of(routing_weights, op_.ranks);
    if (op_.normalizes == 0) {
      score(logits, experts_, largest, scores_.in(call));
      total = sum_of(scores_.in(call), experts_);
    }
    for (uint32_t rank = 0; rank < op_.ranks; ++rank) {
      routing_weights[rank] /= total;
      if (scales_ != nullptr)
        routing_weights[rank] *= scales_[static_cast<size_t>(top_k_ids[rank])];
    }
  }

 private:
  /// The numerators of a softmax, e^(logit - largest), whose sum can neither overflow nor vanish.
  static void score(const float* logits, size_t count, float largest, float* scores) {
    for_each_vector(count, [&](size_t at, auto size) {
      store(scores + at, exp(load(logits + at, size) - largest), size);
    });
  }

  tenon_moe_route_attributes op_;
  const float* scales_;
  uint32_t experts_;
  uint32_t threads_;
  Region<float> scores_;
};

class ScoredRouteKernel final : public plugin::RowKernel {
 public:
  ScoredRouteKernel(const tenon_node& node, uint32_t threads)
      : RowKernel(by_whole_row),
        op_(plugin::attributes_of<tenon_moe_route_2_attributes>(node)),
        scales_(plugin::vector_of(node, 0)),
        bias_(plugin::vector_of(node, 1)),
        experts_(node.inputs[0].columns),
        threads_(threads),
        scratch_{.thread_bytes =
                     round_up((2 * experts_ + 3 * op_.groups) * sizeof(float), cache_line)} {}

  size_t workspace_bytes() const override { return threads_ * scratch_.thread_bytes; }

  void run_part(const plugin::Call& call, plugin::RowPart part) const noexcept override {
    float* scores = scratch_.in(call);
    float* keys = scores + experts_;
    score({call.inputs[0][part.row], experts_}, scores);
    for (size_t e = 0; e < experts_; ++e) keys[e] = scores[e] + (bias_ != nullptr ? bias_[e] : 0);
    if (op_.kept_groups < op_.groups) drop_groups(keys, keys + experts_);

    float* top_k_ids = call.outputs[0][part.row];
    float* routing_weights = call.outputs[1][part.row];
    if (call.inputs.size() == 2) {
      std::copy_n(call.inputs[1][part.row], op_.ranks, top_k_ids);
    } else {
      select_top_k({keys, experts_}, op_.ranks, top_k_ids, routing_weights);
    }
    const auto expert = [&](uint32_t rank) { return static_cast<size_t>(top_k_ids[rank]); };
    for (uint32_t rank = 0; rank < op_.ranks; ++rank) routing_weights[rank] = scores[expert(rank)];
    const float total = op_.normalizes != 0 ? sum_of(routing_weights, op_.ranks) + op_.epsilon : 1;
    for (uint32_t rank = 0; rank < op_.ranks; ++rank) {
      routing_weights[rank] /= total;
      if (scales_ != nullptr) routing_weights[rank] *= scales_[expert(rank)];
    }
  }

 private:
  void score(std::span<const float> logits, float* scores) const {
    if (op_.scoring == TENON_SCORE_SOFTMAX) return softmax(logits.data(), logits.size(), scores);
    for_each_vector(logits.size(), [&](size_t at, auto size) {
      const Floats x = load(&logits[at], size);
      store(scores + at, op_.scoring == TENON_SCORE_SIGMOID ? sigmoid(x) : sqrt(softplus(x)), size);
    });
  }

  /// `group_keys` has room for three numbers for each group.
  void drop_groups(float* keys, float* group_keys) const {
    const size_t size = experts_ / op_.groups;
    float* order = group_keys + op_.groups;
    float* best = order + op_.groups;
    for (size_t group = 0; group < op_.groups; ++group) {
      select_top_k({keys + group * size, size}, 2, order, best);
      group_keys[group] = best[0] + (op_.scoring == TENON_SCORE_SOFTMAX ? 0 : best[1]);
    }
    select_top_k({group_keys, op_.groups}, op_.groups, order, best);
    for (size_t rank = op_.kept_groups; rank < op_.groups; ++rank) {
      std::fill_n(keys + static_cast<size_t>(order[rank]) * size, size,
                  -std::numeric_limits<float>::infinity());
    }
  }

  tenon_moe_route_2_attributes op_;
  const float* scales_;
  const float* bias_;
  size_t experts_;
  uint32_t threads_;
  Region<float> scratch_;
};

}  // namespace

KernelPointer make_scored_route(const tenon_node& node, const tenon_limits& /*limits*/,
                                KernelContext& context) {
  return std::make_unique<ScoredRouteKernel>(node, context.threads);
}

KernelPointer make_moe_route(const tenon_node& node, const tenon_limits& /*limits*/,
                             KernelContext& context) {
  return std::make_unique<MoeRouteKernel>(node, context.threads);
}

KernelPointer make_argmax(const tenon_node& /*node*/, const tenon_limits& /*limits*/,
                          KernelContext& /*context*/) {
  return for_each_part(by_whole_row, [](const plugin::Call& call, plugin::RowPart part) {
    const float* x = call.inputs[0][part.row];
    const float* best = std::min_element(x, x + call.inputs[0].columns, ranks_above);
    call.outputs[0][part.row][0] = static_cast<float>(best - x);
    call.outputs[0][part.row][1] = *best;
  });
}

KernelPointer make_moe_combine(const tenon_node& node, const tenon_limits& /*limits*/,
                               KernelContext& /*context*/) {
  const uint32_t columns = node.outputs[0].columns;
  const uint32_t top_k = node.inputs[1].columns;
  const auto division = by_column(columns, max_repeated_cheap / top_k);
  return for_each_part(division, [=](const plugin::Call& call, plugin::RowPart part) {
    const float* results = call.inputs[0][part.row] + part.begin;
    const float* routing_weights = call.inputs[1][part.row];
    float* y = start_of(part, call.outputs[0]);
    for_each_vector(part.columns(), [&](size_t at, auto size) {
      Floats sum{};
      for (size_t rank = 0; rank < top_k; ++rank) {
        sum = fma(splat(routing_weights[rank]), load(results + rank * columns + at, size), sum);
      }
      store(y + at, sum, size);
    });
  });
}

}  // namespace tenon::cpu
