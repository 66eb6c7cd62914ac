#include "tests/benchmarks/kernel_workloads.hpp"

#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "core/conformance/weights.hpp"

namespace tenon::benchmarks {
namespace {

/// A step of few rows is bound by memory, so it must read far more than a CPU's caches hold. One of
/// many rows is bound by arithmetic, and needs only to last long enough to time.
bool is_large_enough(const Workload& work) {
  return work.bytes >= 400e6 || work.multiply_adds >= 10e9;
}

/// Adds matrices to a workload, and counts their cost. Encoding a weight is slow, so they all
/// repeat the same few rows; each still takes memory of its own on the device.
class Matrices {
 public:
  Matrices(Workload& work, const Encoding& encoding) : work_(work), encoding_(encoding) {}

  Affine add(uint32_t columns, uint32_t rows) {
    Tensor tensor = conformance::repeat_rows(pattern(columns), rows);
    work_.bytes += static_cast<double>(tensor.bytes());
    work_.multiply_adds += static_cast<double>(rows) * columns * work_.rows;
    return {work_.graph.add_weight(std::move(tensor))};
  }

 private:
  const Tensor& pattern(uint32_t columns) {
    const auto [entry, is_new] = patterns_.try_emplace(columns);
    if (is_new) {
      entry->second =
          make_weight(encoding_, 61, columns, conformance::Fill::product, random_).tensor;
    }
    return entry->second;
  }

  Workload& work_;
  const Encoding& encoding_;
  conformance::Random random_{0, "kernel benchmark"};
  std::map<uint32_t, Tensor> patterns_;
};

/// Keeps the values of a long chain from growing or fading.
Operand normalized(Graph& graph, Operand x) {
  return graph.norm("norm", x, {graph.add_constant(1, x.columns)},
                    {TENON_NORM_RMS, x.columns, 1e-6F});
}

}  // namespace

Workload linear_workload(const Encoding& encoding, uint32_t narrow, uint32_t wide, uint32_t rows) {
  Workload work{.rows = rows};
  Graph& graph = work.graph;
  Matrices matrices(work, encoding);
  Operand x = graph.add_input(narrow);
  while (!is_large_enough(work)) {
    x = graph.linear("up", normalized(graph, x), matrices.add(narrow, wide));
    x = graph.linear("down", x, matrices.add(wide, narrow));
  }
  graph.keep(x.value);
  return work;
}

Workload attention_workload(AttentionShape shape, uint32_t position, uint32_t rows) {
  Workload work{.rows = rows, .position = position};
  Graph& graph = work.graph;
  const uint32_t query_width = shape.heads * shape.head_dim;
  const uint32_t key_width = shape.kv_heads * shape.head_dim;
  const Operand keys = graph.add_input(key_width);
  const Operand values = graph.add_input(key_width);
  const Operand queries = graph.add_input(query_width);
  const float scale = 1 / std::sqrt(static_cast<float>(shape.head_dim));

  Operand x = queries;
  while (!is_large_enough(work)) {
    const PoolId pool = graph.add_pool({TENON_STATE_KV_F16, shape.kv_heads, shape.head_dim});
    graph.kv_write("kv_write", keys, values, pool);
    x = graph.add("residual", queries,
                  graph.attention("attention", x, pool, {.heads = shape.heads, .scale = scale}));
    work.bytes += 2.0 * key_width * sizeof(uint16_t) * (position + rows);
    work.multiply_adds += 2.0 * query_width * rows * (position + (rows + 1) / 2.0);
  }
  graph.keep(x.value);
  return work;
}

Workload qwen3_30b_token_workload() {
  constexpr uint32_t layers = 48;
  constexpr uint32_t hidden = 2048;
  constexpr uint32_t queries = 4096;
  constexpr uint32_t keys = 512;
  constexpr uint32_t all_experts = 128;
  constexpr uint32_t chosen_experts = 8;
  constexpr uint32_t expert_width = 768;
  constexpr uint32_t vocabulary = 151936;

  Workload work;
  Graph& graph = work.graph;
  Matrices matrices(work, *find_encoding("q4_k"));
  Operand x = graph.add_input(hidden);
  for (uint32_t layer = 0; layer < layers; ++layer) {
    const std::array qkv{matrices.add(hidden, queries), matrices.add(hidden, keys),
                         matrices.add(hidden, keys)};
    x = graph.linear("qkv", normalized(graph, x), qkv).front();
    x = normalized(graph, graph.linear("output", x, matrices.add(queries, hidden)));

    // Only the experts that a token uses exist, so the route is among those.
    const Operand scores = graph.linear("router", x, matrices.add(hidden, all_experts));
    const Routing routing =
        graph.moe_route("route", scores.slice(0, chosen_experts), {chosen_experts, 1});
    std::vector<Expert> experts(chosen_experts);
    for (Expert& expert : experts) {
      expert = {matrices.add(hidden, expert_width), matrices.add(hidden, expert_width),
                matrices.add(expert_width, hidden)};
    }
    x = graph.moe_experts("experts", x, routing.experts, experts, {{TENON_ACTIVATION_SILU}});
    x = graph.moe_combine("combine", x, routing.shares);
  }
  graph.keep(graph.linear("head", normalized(graph, x), matrices.add(hidden, vocabulary)).value);
  return work;
}

}  // namespace tenon::benchmarks
