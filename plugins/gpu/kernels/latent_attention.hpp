// Multi-head latent attention (MLA), in which all heads share one cached vector for each token.
//
// A block has eight heads of one row, and goes through its pages. For the scores, a warp has two
// heads and a lane one slot. For the weighted sums, a thread has four dimensions of every head.
#pragma once

#include "kernels/block.hpp"
#include "kernels/math.hpp"

namespace tenon {
namespace gpu {

TENON_DEVICE uint64_t latent_address(LatentCache cache, uint64_t page, uint32_t quad,
                                     uint32_t slot) {
  return page + (quad * page_tokens + slot) * (cache.bits / 2);
}

TENON_DEVICE Four read_latent(LatentCache cache, uint64_t page, uint32_t quad, uint32_t slot) {
  const uint64_t address = latent_address(cache, page, quad, slot);
  if (cache.bits == 32) return four_of(Pointer<Chunk>{address}[0]);
  const uint64_t halves = Pointer<uint64_t>{address}[0];
  Four four;
  TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
    four.values[i] = from_f16(uint32_t(halves >> 16 * i) & 0xffff);
  }
  return four;
}

TENON_DEVICE void run(LatentWrite a, ThreadIndex tid,
                      TENON_SHARED Shared<LatentWrite>& /*shared*/) {
  const uint32_t quad = tid.across();
  if (tid.x >= a.step.row_count() || 4 * quad >= a.cache.head_dim) return;
  const uint32_t position = a.step.of_row(tid.x, row_position);
  const uint64_t page = a.cache.pages.at(a.step, a.step.of_row(tid.x, row_sequence), position);
  const uint64_t address = latent_address(a.cache, page, quad, position % page_tokens);
  const Four four = load_four(a.entries[tid.x], 4 * quad, a.cache.head_dim);
  if (a.cache.bits == 32) {
    Pointer<Chunk>{address}[0] = chunk_of(four);
    return;
  }
  uint64_t halves = 0;
  TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) halves |= uint64_t(to_f16(four.values[i]))
                                                          << 16 * i;
  Pointer<uint64_t>{address}[0] = halves;
}

/// An online softmax of one head, with four dimensions of its weighted sum.
struct LatentSum {
  TENON_DEVICE static LatentSum none() { return {minus_infinity(), 0, {}}; }

  TENON_DEVICE void merge(LatentSum part) {
    if (part.total == 0) return;
    const float both = at_least(part.largest, largest);
    const float earlier = exp(largest - both);
    const float later = exp(part.largest - both);
    largest = both;
    total = fma(part.total, later, total * earlier);
    TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
      sums.values[i] = fma(part.sums.values[i], later, sums.values[i] * earlier);
    }
  }

  float largest;
  float total;
  Four sums;
};

TENON_DEVICE void finish_latent(LatentAttention a, ThreadIndex tid, uint32_t head, LatentSum sum) {
  TENON_UNROLL for (float& value : sum.sums.values) value /= sum.total;
  store_four(a.y[tid.x] + head * a.op.value_dim, 4 * tid.index, a.op.value_dim, sum.sums);
  if (tid.index == 0) a.log_sum_exp[tid.x][head] = sum.largest + log(sum.total);
}

TENON_DEVICE Pointer<float> latent_partial(LatentAttention a, uint32_t row, uint32_t head,
                                           uint32_t split) {
  return a.partials[(row * a.op.heads + head) * latent_splits + split];
}

template <>
struct Shared<LatentAttention> {
  Chunk queries[latent_tile_heads][max_latent_dim / 4];
  float weights[latent_tile_heads][page_tokens];

  // Of each head, after the latest page.
  float largest[latent_tile_heads];
  float total[latent_tile_heads];
  float rescale[latent_tile_heads];
};

TENON_CONSTANT uint32_t latent_warp_heads = latent_tile_heads / (block_threads / warp_lanes);

class LatentBlock {
 public:
  TENON_DEVICE LatentBlock(LatentAttention a, ThreadIndex tid)
      : a_(a), tid_(tid), last_(a.step.of_row(tid.x, row_position)) {
    first_ = a.op.window == 0 ? 0 : larger(last_ + 1, a.op.window) - a.op.window;
  }

  /// Heads past the last repeat it.
  TENON_DEVICE void load_queries(TENON_SHARED Shared<LatentAttention>& shared) const {
    for (uint32_t i = 0; i < latent_tile_heads; ++i) {
      const uint32_t head = smaller(tid_.y * latent_tile_heads + i, a_.op.heads - 1);
      for (uint32_t quad = tid_.index; 4 * quad < a_.cache.head_dim; quad += block_threads) {
        shared.queries[i][quad] = chunk_of(
            load_four(a_.queries[tid_.x] + head * a_.cache.head_dim, 4 * quad, a_.cache.head_dim));
      }
    }
    barrier();
  }

  /// Fills `sums`, which has an element for each head of the tile.
  TENON_DEVICE void attend(uint32_t split, TENON_LOCAL LatentSum* sums,
                           TENON_SHARED Shared<LatentAttention>& shared) const {
    TENON_UNROLL for (uint32_t i = 0; i < latent_tile_heads; ++i) sums[i] = LatentSum::none();
    bool is_first = true;
    for (uint32_t start = split * page_tokens; start <= last_;
         start += latent_splits * page_tokens) {
      if (start >= a_.op.leading && start + page_tokens <= first_) continue;
      const uint64_t page = a_.cache.pages.at(a_.step, a_.step.of_row(tid_.x, row_sequence), start);
      score(page, start, is_first, shared);
      barrier();
      add_values(page, start, sums, shared);
      barrier();
      is_first = false;
    }
  }

 private:
  TENON_DEVICE bool sees(uint32_t position) const {
    return position <= last_ && (position >= first_ || position < a_.op.leading);
  }

  TENON_DEVICE void score(uint64_t page, uint32_t start, bool is_first,
                          TENON_SHARED Shared<LatentAttention>& shared) const {
    const uint32_t own = tid_.warp() * latent_warp_heads;
    const bool is_seen = sees(start + tid_.lane());
    float dots[latent_warp_heads] = {};
    for (uint32_t quad = 0; is_seen && 4 * quad < a_.cache.head_dim; ++quad) {
      const Four key = read_latent(a_.cache, page, quad, tid_.lane());
      TENON_UNROLL for (uint32_t h = 0; h < latent_warp_heads; ++h) {
        const Four query = four_of(shared.queries[own + h][quad]);
        TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
          dots[h] = fma(query.values[i], key.values[i], dots[h]);
        }
      }
    }
    TENON_UNROLL for (uint32_t h = 0; h < latent_warp_heads; ++h) {
      const bool keeps = !is_first && tid_.lane() == 0;
      const float before = keeps ? shared.largest[own + h] : minus_infinity();
      const float scaled = is_seen ? dots[h] * a_.op.scale : minus_infinity();
      const float largest =
          from_sort_key(largest_of_lanes<warp_lanes>(larger(sort_key(scaled), sort_key(before))));
      const float weight = exp(scaled - largest);
      const float total = sum_of_lanes<warp_lanes>(weight);
      shared.weights[own + h][tid_.lane()] = weight;
      if (tid_.lane() != 0) continue;
      const float rescale = exp(before - largest);
      shared.total[own + h] = keeps ? fma(shared.total[own + h], rescale, total) : total;
      shared.largest[own + h] = largest;
      shared.rescale[own + h] = rescale;
    }
  }

  TENON_DEVICE void add_values(uint64_t page, uint32_t start, TENON_LOCAL LatentSum* sums,
                               TENON_SHARED Shared<LatentAttention>& shared) const {
    TENON_UNROLL for (uint32_t h = 0; h < latent_tile_heads; ++h) {
      sums[h].largest = shared.largest[h];
      sums[h].total = shared.total[h];
      TENON_UNROLL for (float& value : sums[h].sums.values) value *= shared.rescale[h];
    }
    for (uint32_t slot = 0; slot < page_tokens && a_.op.value_dim > 4 * tid_.index; ++slot) {
      if (!sees(start + slot)) continue;
      const Four value = read_latent(a_.cache, page, tid_.index, slot);
      TENON_UNROLL for (uint32_t h = 0; h < latent_tile_heads; ++h) {
        TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
          sums[h].sums.values[i] =
              fma(shared.weights[h][slot], value.values[i], sums[h].sums.values[i]);
        }
      }
    }
  }

  LatentAttention a_;
  ThreadIndex tid_;
  uint32_t last_;
  uint32_t first_;
};

TENON_DEVICE void run(LatentAttention a, ThreadIndex tid,
                      TENON_SHARED Shared<LatentAttention>& shared) {
  if (tid.x >= a.step.row_count()) return;
  const LatentBlock block(a, tid);
  block.load_queries(shared);
  const bool is_split = a.partials.exists();
  LatentSum totals[latent_tile_heads];
  LatentSum parts[latent_tile_heads];
  TENON_UNROLL for (LatentSum& total : totals) total = LatentSum::none();
  for (uint32_t split = tid.z; split < (is_split ? tid.z + 1 : latent_splits); ++split) {
    block.attend(split, parts, shared);
    TENON_UNROLL for (uint32_t i = 0; i < latent_tile_heads; ++i) totals[i].merge(parts[i]);
  }
  TENON_UNROLL for (uint32_t i = 0; i < latent_tile_heads; ++i) {
    const uint32_t head = tid.y * latent_tile_heads + i;
    if (head >= a.op.heads) continue;
    if (!is_split) {
      finish_latent(a, tid, head, totals[i]);
      continue;
    }
    const Pointer<float> partial = latent_partial(a, tid.x, head, tid.z);
    if (tid.index == 0) store_four(partial, 0, 2, Four{{parts[i].largest, parts[i].total}});
    store_four(partial + partial_sums, 4 * tid.index, a.op.value_dim, parts[i].sums);
  }
}

TENON_DEVICE void run(MergeLatentSplits merge, ThreadIndex tid,
                      TENON_SHARED Shared<MergeLatentSplits>& /*shared*/) {
  const LatentAttention a = merge.attention;
  if (tid.x >= a.step.row_count()) return;
  LatentSum total = LatentSum::none();
  for (uint32_t split = 0; split < latent_splits; ++split) {
    const Pointer<float> partial = latent_partial(a, tid.x, tid.y, split);
    total.merge(
        {partial[0], partial[1], load_four(partial + partial_sums, 4 * tid.index, a.op.value_dim)});
  }
  finish_latent(a, tid, tid.y, total);
}

}  // namespace gpu
}  // namespace tenon
