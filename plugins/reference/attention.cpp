// The definition of the ops on the paged KV cache: its write, and grouped-query attention (GQA).

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels.hpp"
#include "kv_pool.hpp"
#include "kv_rounding.hpp"

namespace tenon::reference {

// keys and values: [rows, kv_heads * head_dim] -> the pool
KernelPointer kv_write(const tenon_node& node, const tenon_limits& /*limits*/,
                       uint32_t /*threads*/) {
  auto* pool = &plugin::from_handle<KvPool>(node.pool);
  return for_each_row([pool](const Call& call, uint32_t row) {
    const uint32_t* block_table = plugin::page_table_of(call.step, pool->group, row);
    float* key = pool->key(block_table, call.step.positions[row]);
    float* value = pool->value(block_table, call.step.positions[row]);
    for (uint32_t first = 0; first < call.inputs[0].columns; first += pool->head_dim) {
      round_head(pool->format, call.inputs[0][row] + first, pool->head_dim, key + first);
      round_head(pool->format, call.inputs[1][row] + first, pool->head_dim, value + first);
    }
  });
}

// queries: [rows, heads * head_dim], sinks: [heads], the pool -> y: [rows, heads * head_dim]
KernelPointer attention(const tenon_node& node, const tenon_limits& limits, uint32_t threads) {
  const auto op = attributes_of<tenon_attention_attributes>(node);
  auto* pool = &plugin::from_handle<KvPool>(node.pool);
  const bool has_row_bias = plugin::is_op(node, TENON_OP_ATTENTION_3);
  const uint32_t distances = has_row_bias ? node.inputs[2].columns / op.heads : 0;
  const float* fixed_sinks = has_row_bias ? nullptr : vector_of(node, 0);
  const plugin::RelativeBias bias(node);
  const uint32_t dim = pool->head_dim;
  const uint32_t rows = node.inputs[0].rows;
  const auto body = [=](const Call& call, double* temporary) {
    double* sums = temporary;          // [head_dim]
    double* scores = temporary + dim;  // [context]
    call.distribute(call.inputs[0].count * op.heads, [&](uint32_t item) {
      const uint32_t row = item / op.heads;
      const uint32_t head = item % op.heads;
      const uint32_t kv_column = head / (op.heads / pool->heads) * dim;
      const uint32_t in_step = plugin::step_row(call.step, rows, row);
      const uint32_t* block_table = plugin::page_table_of(call.step, pool->group, in_step);
      const uint32_t last = plugin::last_visible(call.step, in_step, op);
      const uint32_t position = call.step.positions[in_step];
      const uint32_t first = plugin::first_visible(position, op.window);

      const float* query = call.inputs[0][row] + head * dim;
      const float* sinks = has_row_bias ? call.inputs[1][row] : fixed_sinks;
      const double sink = sinks ? sinks[head] : -std::numeric_limits<double>::infinity();
      double largest = sink;
      for (uint32_t p = 0; p <= last; ++p) {
        if (p >= op.leading && p < first) continue;
        scores[p] = op.scale * dot(query, pool->key(block_table, p) + kv_column, dim);
        if (bias) scores[p] += bias(head, position, p);
        if (has_row_bias && position - p < distances)
          scores[p] += call.inputs[2][row][head * distances + position - p];
        if (op.soft_cap != 0) scores[p] = op.soft_cap * std::tanh(scores[p] / op.soft_cap);
        largest = std::max(largest, scores[p]);
      }

      double total = std::exp(sink - largest);
      std::fill_n(sums, dim, 0.0);
      for (uint32_t p = 0; p <= last; ++p) {
        if (p >= op.leading && p < first) continue;
        const double weight = std::exp(scores[p] - largest);
        const float* value = pool->value(block_table, p) + kv_column;
        for (uint32_t i = 0; i < dim; ++i) sums[i] += weight * value[i];
        total += weight;
      }
      float* y = call.outputs[0][row] + head * dim;
      for (uint32_t i = 0; i < dim; ++i) y[i] = static_cast<float>(sums[i] / total);
    });
  };
  return kernel_with<double>(size_t{dim} + limits.context, threads, body);
}

}  // namespace tenon::reference
