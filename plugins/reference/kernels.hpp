// Helpers for the definitions of the ops.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <utility>

#include <tenon/plugin/kernel.hpp>
#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "ops.hpp"

namespace tenon::reference {

using plugin::attributes_of;
using plugin::Call;
using plugin::PlainWeight;
using plugin::Rows;
using plugin::vector_of;
using plugin::weight_of;
using KernelPointer = std::unique_ptr<plugin::Kernel>;

/// A kernel that calls `body(call, temporary)`, with `count` numbers of its own for each thread.
template <class Number, class Body>
KernelPointer kernel_with(size_t count, uint32_t threads, Body body) {
  struct Wrapper final : plugin::Kernel {
    Wrapper(size_t each, uint32_t members, Body work)
        : count(each), threads(members), body(std::move(work)) {}
    size_t workspace_bytes() const override { return threads * count * sizeof(Number); }
    void run(const Call& call) const noexcept override {
      body(call, reinterpret_cast<Number*>(call.workspace) + call.team.index * count);
    }
    size_t count;
    uint32_t threads;
    Body body;
  };
  return std::make_unique<Wrapper>(count, threads, std::move(body));
}

/// A kernel that calls `body(call, row)` for each row of the node's last operand.
template <class Body>
KernelPointer for_each_row(Body body) {
  return kernel_with<float>(0, 0, [body](const Call& call, float* /*temporary*/) {
    const Rows& last = call.outputs.empty() ? call.inputs.back() : call.outputs.back();
    for (const uint32_t row : call.share(last.count)) body(call, row);
  });
}

/// A dot product in f64. Four running sums hide the latency of the additions.
template <class Number>
double dot(const Number* a, const float* b, size_t count) {
  double sums[4] = {};
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    for (size_t j = 0; j < 4; ++j) sums[j] += double{a[i + j]} * b[i + j];
  }
  for (; i < count; ++i) sums[0] += double{a[i]} * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// A matrix, and its bias if it has one.
struct Projection {
  /// The node's weights `index` and `index + 1`.
  static Projection of(const tenon_node& node, uint32_t index) {
    const plugin::Epilogue after(node, index);
    return {weight_of<PlainWeight>(node, index), after.bias, after.scale};
  }

  /// Column `n` of the result for the row `x`. `decoded` is room for a row of the matrix.
  template <class Number>
  double column(uint32_t n, const Number* x, float* decoded) const {
    matrix->decode_row(n, decoded);
    return scale * dot(x, decoded, matrix->columns()) + (bias != nullptr ? bias[n] : 0.0);
  }

  const PlainWeight* matrix = nullptr;
  const float* bias = nullptr;
  double scale = 1;
};

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

inline double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

/// The order of argmax and of routing: NaN first, then the largest, and of equals the lowest index.
inline bool ranks_above(const float* row, uint32_t a, uint32_t b) {
  if (std::isnan(row[a]) != std::isnan(row[b])) return std::isnan(row[a]);
  return row[a] > row[b] || (!(row[a] < row[b]) && a < b);
}

/// Fills `order` with the indexes of `count` keys, from the first in rank down.
inline void sort_by_rank(const float* keys, uint32_t count, uint32_t* order) {
  std::iota(order, order + count, 0);
  std::sort(order, order + count, [&](auto a, auto b) { return ranks_above(keys, a, b); });
}

/// f(x) * factor.
double activate(const tenon_activation_attributes& op, double x, double factor);

KernelFactory embed, linear, linear_by_head, lora;                                 // matrices.cpp
KernelFactory select_rows, supply_rows, argmax, norm, activation, add, mul, rope;  // rowwise.cpp
KernelFactory concat, sum, softmax, mix;                                           // runs.cpp
KernelFactory latent_write, latent_attention, indexer;                             // latent.cpp
KernelFactory kv_write, attention;                                                 // attention.cpp
KernelFactory moe_route, scored_route, moe_experts, moe_combine;                   // experts.cpp
KernelFactory causal_conv1d, gated_delta, selective_scan, compress;                // recurrence.cpp

}  // namespace tenon::reference
