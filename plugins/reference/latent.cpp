// The definition of the ops on a latent cache: its write, attention, and the indexer.

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels.hpp"
#include "kv_rounding.hpp"
#include "latent_pool.hpp"

namespace tenon::reference {
namespace {

/// Whether a row whose sequence has `count` entries sees entry `i`.
bool sees(const tenon_latent_attention_attributes& op, uint32_t count, const Rows& selection,
          uint32_t row, uint32_t i) {
  if (op.block == 0) return i < op.leading || i >= plugin::first_visible(count - 1, op.window);
  const uint32_t block = i / op.block;
  return block == count / op.block || std::count(selection[row], selection[row] + selection.columns,
                                                 static_cast<float>(block)) > 0;
}

}  // namespace

// entries: [rows, pool heads * head_dim] -> the pool
KernelPointer latent_write(const tenon_node& node, const tenon_limits& /*limits*/,
                           uint32_t /*threads*/) {
  auto* pool = &plugin::from_handle<LatentPool>(node.pool);
  const auto format = pool->shape.is_f16 ? plugin::KvFormat::f16 : plugin::KvFormat::f32;
  return for_each_row([=](const Call& call, uint32_t row) {
    const uint32_t position = call.step.positions[row];
    if (!pool->shape.ends_entry(position)) return;
    const uint32_t* block_table = plugin::page_table_of(call.step, pool->group, row);
    round_head(format, call.inputs[0][row], call.inputs[0].columns,
               pool->entry(block_table, position / pool->shape.stride));
  });
}

// queries: [rows, heads * key_dim], the selection: [rows, any], an earlier y and lse, sinks:
// [heads], the pool -> y: [rows, heads * value_dim], lse: [rows, heads]
KernelPointer latent_attention(const tenon_node& node, const tenon_limits& limits,
                               uint32_t threads) {
  const auto op = attributes_of<tenon_latent_attention_attributes>(node);
  auto* pool = &plugin::from_handle<LatentPool>(node.pool);
  const float* sinks = vector_of(node, 0);
  const uint32_t earlier = plugin::continued_input(node);
  const uint32_t key_dim = node.inputs[0].columns / op.heads;
  const uint32_t rows = node.inputs[0].rows;
  constexpr double unseen = -std::numeric_limits<double>::infinity();
  const auto body = [=](const Call& call, double* sums) {
    double* scores = sums + op.value_dim;
    call.distribute(call.inputs[0].count * op.heads, [&](uint32_t item) {
      const uint32_t row = item / op.heads;
      const uint32_t head = item % op.heads;
      const uint32_t in_step = plugin::step_row(call.step, rows, row);
      const uint32_t* block_table = plugin::page_table_of(call.step, pool->group, in_step);
      const uint32_t count = pool->shape.entries_through(call.step.positions[in_step]);
      const uint32_t dim = pool->shape.head_dim;
      const auto entry = [&](uint32_t i) {
        return pool->entry(block_table, i) + head / (op.heads / pool->shape.heads) * dim;
      };

      double first_score = sinks != nullptr ? sinks[head] : unseen;
      if (earlier != 0) first_score = call.inputs[earlier + 1][row][head];
      double largest = first_score;
      const float* query = call.inputs[0][row] + head * key_dim;
      for (uint32_t i = 0; i < count; ++i) {
        const bool is_seen = sees(op, count, call.inputs[op.block != 0 ? 1 : 0], row, i);
        scores[i] = is_seen ? op.scale * dot(query, entry(i) + dim - key_dim, key_dim) : unseen;
        largest = std::max(largest, scores[i]);
      }

      double total = std::exp(first_score - largest);
      for (uint32_t d = 0; d < op.value_dim; ++d) {
        sums[d] = earlier != 0 ? total * call.inputs[earlier][row][head * op.value_dim + d] : 0;
      }
      for (uint32_t i = 0; i < count; ++i) {
        if (scores[i] == unseen) continue;
        const double weight = std::exp(scores[i] - largest);
        const float* value = entry(i);
        for (uint32_t d = 0; d < op.value_dim; ++d) sums[d] += weight * value[d];
        total += weight;
      }
      float* y = call.outputs[0][row] + head * op.value_dim;
      for (uint32_t d = 0; d < op.value_dim; ++d) y[d] = static_cast<float>(sums[d] / total);
      call.outputs[1][row][head] = static_cast<float>(largest + std::log(total));
    });
  };
  return kernel_with<double>(size_t{op.value_dim} + limits.context, threads, body);
}

// queries: [rows, heads * head_dim], weights: [rows, heads], the pool -> selection: [rows, top_k]
KernelPointer indexer(const tenon_node& node, const tenon_limits& limits, uint32_t threads) {
  auto* pool = &plugin::from_handle<LatentPool>(node.pool);
  const uint32_t dim = pool->shape.head_dim;
  const uint32_t heads = node.inputs[0].columns / dim;
  const uint32_t top_k = node.outputs[0].columns;
  const uint32_t rows = node.inputs[0].rows;
  const auto body = [=, context = limits.context](const Call& call, float* scores) {
    auto* order = reinterpret_cast<uint32_t*>(scores + context);
    for (const uint32_t row : call.share(call.inputs[0].count)) {
      const uint32_t in_step = plugin::step_row(call.step, rows, row);
      const uint32_t* block_table = plugin::page_table_of(call.step, pool->group, in_step);
      const uint32_t count = pool->shape.entries_through(call.step.positions[in_step]);
      for (uint32_t i = 0; i < count; ++i) {
        double score = 0;
        for (uint32_t head = 0; head < heads; ++head) {
          const double match =
              dot(call.inputs[0][row] + head * dim, pool->entry(block_table, i), dim);
          score += (call.inputs.size() == 2 ? call.inputs[1][row][head] : 1) * std::max(match, 0.0);
        }
        scores[i] = static_cast<float>(score);
      }
      sort_by_rank(scores, count, order);
      std::sort(order, order + std::min(count, top_k));
      for (uint32_t rank = 0; rank < top_k; ++rank) {
        call.outputs[0][row][rank] = rank < count ? static_cast<float>(order[rank]) : -1;
      }
    }
  };
  return kernel_with<float>(2 * size_t{limits.context}, threads, body);
}

}  // namespace tenon::reference
