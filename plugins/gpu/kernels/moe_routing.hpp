// The MoE kernels besides the matmuls: the routers, sorting items by expert, and the
// sum by routing weights. The expert ids never leave the device.
#pragma once

#include "kernels/block.hpp"
#include "kernels/items.hpp"
#include "kernels/math.hpp"

namespace tenon {
namespace gpu {

template <>
struct Shared<Route> {
  float warp_sums[block_threads / warp_lanes];
};

TENON_DEVICE void run(Route a, ThreadIndex tid, TENON_SHARED Shared<Route>& shared) {
  if (tid.x >= a.step.row_count()) return;
  const Pointer<float> logits = a.logits[tid.x];
  const Pointer<float> experts = a.experts[tid.x];

  // An expert's rank is the number of those above it.
  for (uint32_t own = tid.index; own < a.logits.columns; own += block_threads) {
    const uint32_t key = sort_key(logits[own]);
    uint32_t above = 0;
    for (uint32_t other = 0; other < a.logits.columns; ++other) {
      const uint32_t other_key = sort_key(logits[other]);
      above += other_key > key || (other_key == key && other < own) ? 1 : 0;
    }
    if (above < a.op.ranks) experts[above] = float(own);
  }
  barrier();

  const bool normalizes = a.op.normalizes != 0;
  const float largest = logits[uint32_t(experts[0])];
  float total = 0;
  for (uint32_t i = tid.index; i < (normalizes ? a.op.ranks : a.logits.columns);
       i += block_threads) {
    total += exp(logits[normalizes ? uint32_t(experts[i]) : i] - largest);
  }
  total = sum_of_block<block_threads>(total, tid, shared.warp_sums);

  for (uint32_t rank = tid.index; rank < a.op.ranks; rank += block_threads) {
    const uint32_t expert = uint32_t(experts[rank]);
    const float probability = exp(logits[expert] - largest) / total;
    a.routing_weights[tid.x][rank] =
        a.scales.exists() ? probability * a.scales[expert] : probability;
  }
}

template <>
struct Shared<SigmoidRoute> {
  uint32_t keys[max_sigmoid_routed];  ///< By sort_key().
  uint32_t group_keys[max_sigmoid_routed / 2];
  float warp_sums[block_threads / warp_lanes];
};

/// The number of keys that rank above one of them.
TENON_DEVICE uint32_t rank_among(TENON_SHARED const uint32_t* keys, uint32_t count, uint32_t own) {
  uint32_t above = 0;
  for (uint32_t other = 0; other < count; ++other) {
    above += keys[other] > keys[own] || (keys[other] == keys[own] && other < own) ? 1 : 0;
  }
  return above;
}

TENON_DEVICE void drop_groups(SigmoidRoute a, ThreadIndex tid,
                              TENON_SHARED Shared<SigmoidRoute>& shared) {
  const uint32_t size = a.logits.columns / a.op.groups;
  for (uint32_t group = tid.index; group < a.op.groups; group += block_threads) {
    uint32_t first = 0;
    uint32_t second = 0;
    for (uint32_t i = group * size; i < (group + 1) * size; ++i) {
      second = larger(second, smaller(first, shared.keys[i]));
      first = larger(first, shared.keys[i]);
    }
    shared.group_keys[group] = sort_key(from_sort_key(first) + from_sort_key(second));
  }
  barrier();
  for (uint32_t own = tid.index; own < a.logits.columns; own += block_threads) {
    if (rank_among(shared.group_keys, a.op.groups, own / size) >= a.op.kept_groups)
      shared.keys[own] = sort_key(minus_infinity());
  }
  barrier();
}

TENON_DEVICE void run(SigmoidRoute a, ThreadIndex tid, TENON_SHARED Shared<SigmoidRoute>& shared) {
  if (tid.x >= a.step.row_count()) return;
  const Pointer<float> logits = a.logits[tid.x];
  const Pointer<float> experts = a.experts[tid.x];
  for (uint32_t own = tid.index; own < a.logits.columns; own += block_threads) {
    shared.keys[own] = sort_key(sigmoid(logits[own]) + (a.bias.exists() ? a.bias[own] : 0.0F));
  }
  barrier();
  if (a.op.kept_groups < a.op.groups) drop_groups(a, tid, shared);
  for (uint32_t own = tid.index; own < a.logits.columns; own += block_threads) {
    const uint32_t rank = rank_among(shared.keys, a.logits.columns, own);
    if (rank < a.op.ranks) experts[rank] = float(own);
  }
  barrier();

  float total = 0;
  for (uint32_t rank = tid.index; rank < a.op.ranks; rank += block_threads) {
    total += sigmoid(logits[uint32_t(experts[rank])]);
  }
  total = sum_of_block<block_threads>(total, tid, shared.warp_sums) + a.op.epsilon;
  for (uint32_t rank = tid.index; rank < a.op.ranks; rank += block_threads) {
    const uint32_t expert = uint32_t(experts[rank]);
    const float share = sigmoid(logits[expert]) / (a.op.normalizes != 0 ? total : 1.0F);
    a.routing_weights[tid.x][rank] = a.scales.exists() ? share * a.scales[expert] : share;
  }
}

template <>
struct Shared<SortItems> {
  uint32_t items[matmul_threads];
  uint32_t tiles[matmul_threads];
};

/// Turns each expert's count into the place of its first item, and lists its tiles. Each thread has
/// a stretch of the experts.
TENON_DEVICE void list_tiles(SortItems a, ThreadIndex tid, TENON_SHARED Shared<SortItems>& shared) {
  const uint32_t stretch = divide_up(a.experts, matmul_threads);
  const uint32_t first = tid.index * stretch;
  const uint32_t end = smaller(first + stretch, a.experts);
  uint32_t items = 0;
  uint32_t tiles = 0;
  for (uint32_t expert = first; expert < end; ++expert) {
    items += a.counters[expert];
    tiles += divide_up(a.counters[expert], a.tile_items);
  }
  shared.items[tid.index] = items;
  shared.tiles[tid.index] = tiles;
  barrier();
  if (first >= end) return;

  items = tiles = 0;
  for (uint32_t i = 0; i < tid.index; ++i) {
    items += shared.items[i];
    tiles += shared.tiles[i];
  }
  for (uint32_t expert = first; expert < end; ++expert) {
    const uint32_t count = a.counters[expert];
    a.counters[expert] = items;
    for (uint32_t done = 0; done < count; done += a.tile_items) {
      const Pointer<uint32_t> tile = a.sorted.tiles + (1 + 3 * tiles++);
      tile[0] = expert;
      tile[1] = items + done;
      tile[2] = smaller(count - done, a.tile_items);
    }
    items += count;
  }
  if (end == a.experts) a.sorted.tiles[0] = tiles;
}

/// The order of an expert's items varies from run to run, which no result depends on.
TENON_DEVICE void run(SortItems a, ThreadIndex tid, TENON_SHARED Shared<SortItems>& shared) {
  const uint32_t all = count_of(a.items);
  for (uint32_t i = tid.index; i < a.experts; i += matmul_threads) a.counters[i] = 0;
  barrier();
  for (uint32_t item = tid.index; item < all; item += matmul_threads) {
    const uint32_t expert = expert_of(a.items, item);
    if (expert != foreign_expert) count_up(&a.counters[expert]);
  }
  barrier();
  list_tiles(a, tid, shared);
  barrier();
  for (uint32_t item = tid.index; item < all; item += matmul_threads) {
    const uint32_t expert = expert_of(a.items, item);
    if (expert != foreign_expert) a.sorted.items[count_up(&a.counters[expert])] = item;
  }
}

TENON_DEVICE void run(ClearForeign a, ThreadIndex tid,
                      TENON_SHARED Shared<ClearForeign>& /*shared*/) {
  if (tid.x >= count_of(a.items) || expert_of(a.items, tid.x) != foreign_expert) return;
  for (uint32_t i = tid.index; i < a.y.columns; i += block_threads) a.y[tid.x][i] = 0;
}

TENON_DEVICE void run(Combine a, ThreadIndex tid, TENON_SHARED Shared<Combine>& /*shared*/) {
  const uint32_t i = tid.across();
  if (tid.x >= a.step.row_count() || i >= a.y.columns) return;
  float sum = 0;
  for (uint32_t rank = 0; rank < a.routing_weights.columns; ++rank) {
    sum = fma(a.routing_weights[tid.x][rank], a.results[tid.x][rank * a.y.columns + i], sum);
  }
  a.y[tid.x][i] = sum;
}

}  // namespace gpu
}  // namespace tenon
