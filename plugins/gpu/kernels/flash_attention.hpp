// Flash attention over the paged KV cache, with an online softmax and split-KV. A thread block
// takes up to 16 queries that share a KV head (GQA), and reads each page once for all of them. A
// warp has every fourth query. Its lanes are a page's positions while they score, and dimensions
// while they sum.
#pragma once

#include "kernels/block.hpp"
#include "kernels/kv_cache.hpp"
#include "kernels/math.hpp"
#include "kernels/rounding.hpp"
#include "kernels/visibility.hpp"

namespace tenon {
namespace gpu {

TENON_CONSTANT uint32_t attention_warps = block_threads / warp_lanes;
TENON_CONSTANT uint32_t warp_queries = tile_queries / attention_warps;
TENON_CONSTANT uint32_t lane_dims = tile_dims / warp_lanes;

template <>
struct Shared<Attention> {
  float page[page_tokens][tile_dims + 1];  ///< Keys, and then values.
  float queries[tile_queries][tile_dims];
  float weights[tile_queries][page_tokens];
};

/// The running state of an online softmax, with `Dims` dimensions of its weighted sum of values.
template <uint32_t Dims>
struct SoftmaxState {
  float max_score;
  float sum_exp;  ///< The sum of e^(score - shift()). 0 for no positions.
  float sums[Dims];

  TENON_DEVICE static SoftmaxState empty() { return {minus_infinity(), 0, {}}; }
  TENON_DEVICE static SoftmaxState of_sink(Pointer<float> sinks, uint32_t head) {
    return sinks.exists() ? SoftmaxState{sinks[head], 1, {}} : empty();
  }

  /// What is subtracted from each score before exp: the maximum, or 0 if all are masked.
  TENON_DEVICE float shift() const { return max_score == minus_infinity() ? 0 : max_score; }

  TENON_DEVICE void rescale_to(float score) {
    const float before = max_score;
    max_score = at_least(score, max_score);
    const float factor = exp(before - shift());
    sum_exp *= factor;
    TENON_UNROLL for (uint32_t i = 0; i < Dims; ++i) sums[i] *= factor;
  }

  TENON_DEVICE void merge(SoftmaxState later) {
    if (later.sum_exp == 0) return;
    rescale_to(later.max_score);
    const float factor = exp(later.max_score - shift());
    sum_exp = fma(later.sum_exp, factor, sum_exp);
    TENON_UNROLL for (uint32_t i = 0; i < Dims; ++i) sums[i] = fma(later.sums[i], factor, sums[i]);
  }
};

/// Stores four dimensions of a head's result. Threads call it as they do store_result().
TENON_DEVICE void store_head(Attention a, uint32_t row, uint32_t head, uint32_t dim, Four four,
                             bool stores) {
  const uint32_t dims = a.cache.head_dim;
  store_result(a.y, row, head * dims + dim, (head + 1) * dims, four, stores && dim < dims);
}

/// The queries of some rows of one sequence. Query i is head i % `heads_` of row i / `heads_`.
class QueryTile {
 public:
  TENON_DEVICE QueryTile(Attention a, ThreadIndex tid, Work work) : a_(a), tid_(tid), work_(work) {
    const uint32_t gqa_group = a.op.heads / a.cache.heads;
    const uint32_t head_tiles = divide_up(gqa_group, tile_queries);
    const uint32_t dim_tiles = divide_up(a.cache.head_dim, tile_dims);
    const uint32_t member = tid.x / dim_tiles % head_tiles * tile_queries;
    kv_head_ = tid.x / dim_tiles / head_tiles;
    first_dim_ = tid.x % dim_tiles * tile_dims;
    first_head_ = kv_head_ * gqa_group + member;
    heads_ = smaller(gqa_group - member, tile_queries);
    count_ = work.rows * heads_;
    sequence_ = a.step.of_row(work.first_row, row_sequence);
    start_ = window_start(a, work.first_row);
    last_ = last_visible(a, work.first_row + work.rows - 1);
    TENON_UNROLL for (uint32_t k = 0; k < warp_queries; ++k) {
      starts_[k] = window_start(a, row_of(query(k)));
      lasts_[k] = last_visible(a, row_of(query(k)));
    }
  }

  TENON_DEVICE void run(TENON_SHARED Shared<Attention>& shared) {
    SoftmaxState<lane_dims> merged[warp_queries];
    TENON_UNROLL for (uint32_t k = 0; k < warp_queries; ++k) {
      merged[k] = SoftmaxState<lane_dims>::of_sink(a_.sinks, head_of(query(k)));
    }
    if (a_.cache.head_dim <= tile_dims) stage_queries(0, shared);
    const uint32_t reached = smaller(last_ / page_tokens + 1, kv_splits);
    for (uint32_t kv_split = work_.part; kv_split < reached; kv_split += work_.parts) {
      attend_kv_split(kv_split, shared);
      TENON_UNROLL for (uint32_t k = 0; k < warp_queries; ++k) {
        if (work_.parts == 1) {
          merged[k].merge(own_[k]);
        } else if (query(k) < count_) {
          store_partial(query(k), kv_split, own_[k]);
        }
      }
    }
    if (work_.parts > 1) return;
    // The results pass through shared memory, since rounding needs consecutive dimensions.
    barrier();
    TENON_UNROLL for (uint32_t k = 0; k < warp_queries; ++k) {
      TENON_UNROLL for (uint32_t i = 0; i < lane_dims; ++i) {
        shared.queries[query(k)][i * warp_lanes + tid_.lane()] =
            merged[k].sums[i] / merged[k].sum_exp;
      }
    }
    barrier();
    TENON_ROLLED for (uint32_t k = 0; k * attention_warps < count_; ++k)
        store_query(query(k), shared);
  }

 private:
  TENON_DEVICE uint32_t query(uint32_t k) const { return k * attention_warps + tid_.warp(); }
  TENON_DEVICE uint32_t row_of(uint32_t i) const {
    return work_.first_row + smaller(i, count_ - 1) / heads_;
  }
  TENON_DEVICE uint32_t head_of(uint32_t i) const { return first_head_ + i % heads_; }

  TENON_DEVICE bool sees(uint32_t k, uint32_t position) const {
    return position <= lasts_[k] && (position >= starts_[k] || position < a_.op.leading);
  }

  TENON_DEVICE void attend_kv_split(uint32_t kv_split, TENON_SHARED Shared<Attention>& shared) {
    // NOLINTNEXTLINE(modernize-loop-convert): an index needs no address space.
    TENON_UNROLL for (uint32_t k = 0; k < warp_queries; ++k) own_[k] =
        SoftmaxState<lane_dims>::empty();
    for (uint32_t first = kv_split * page_tokens; first <= last_;
         first += kv_splits * page_tokens) {
      if (first >= a_.op.leading && first + page_tokens <= start_) continue;
      const uint64_t page = a_.cache.pages.at(a_.step, sequence_, first);
      if (page == 0) continue;
      score_page(page, first, shared);
      sum_page(page, first, shared);
    }
  }

  TENON_DEVICE void stage_queries(uint32_t first_dim,
                                  TENON_SHARED Shared<Attention>& shared) const {
    const uint32_t dim = first_dim + tid_.index;
    for (uint32_t i = 0; i < count_ && dim < a_.cache.head_dim; ++i) {
      shared.queries[i][tid_.index] = a_.queries[row_of(i)][head_of(i) * a_.cache.head_dim + dim];
    }
  }

  /// `side` is 0 for keys and 1 for values.
  TENON_DEVICE void stage_page(uint64_t page, uint32_t side, uint32_t first_dim,
                               TENON_SHARED Shared<Attention>& shared) const {
    const uint32_t runs = divide_up(a_.cache.head_dim, run_columns);
    const uint32_t index = first_dim / run_columns + tid_.warp();
    if (index >= runs) return;
    float x[run_columns];
    CachedRun(a_.cache.bits, page, (2 * kv_head_ + side) * runs + index, tid_.lane()).read(x);
    TENON_UNROLL for (uint32_t i = 0; i < run_columns; ++i) {
      shared.page[tid_.lane()][tid_.warp() * run_columns + i] = x[i];
    }
  }

  TENON_DEVICE void score_page(uint64_t page, uint32_t first,
                               TENON_SHARED Shared<Attention>& shared) {
    float scores[warp_queries] = {};
    for (uint32_t first_dim = 0; first_dim < a_.cache.head_dim; first_dim += tile_dims) {
      if (a_.cache.head_dim > tile_dims) stage_queries(first_dim, shared);
      stage_page(page, 0, first_dim, shared);
      barrier();
      const uint32_t dims = smaller(a_.cache.head_dim - first_dim, tile_dims);
      for (uint32_t i = 0; i < dims; ++i) {
        const float key = shared.page[tid_.lane()][i];
        TENON_UNROLL for (uint32_t k = 0; k < warp_queries; ++k) {
          if (query(k) < count_) scores[k] = fma(shared.queries[query(k)][i], key, scores[k]);
        }
      }
      barrier();
    }
    TENON_UNROLL for (uint32_t k = 0; k < warp_queries; ++k) {
      if (k * attention_warps >= count_) continue;
      float score = scores[k] * a_.op.scale;
      if (a_.bias.exists()) {
        score += relative_bias(a_, row_of(query(k)), head_of(query(k)), first + tid_.lane());
      }
      if (a_.op.soft_cap != 0) score = soft_cap(score, a_.op.soft_cap);
      if (!sees(k, first + tid_.lane())) score = minus_infinity();
      own_[k].rescale_to(from_sort_key(largest_of_lanes<warp_lanes>(sort_key(score))));
      const float weight = exp(score - own_[k].shift());
      own_[k].sum_exp += sum_of_lanes<warp_lanes>(weight);
      shared.weights[query(k)][tid_.lane()] = weight;
    }
  }

  /// Masked values are skipped, and not multiplied by zero, since an unwritten slot may hold a NaN.
  TENON_DEVICE void sum_page(uint64_t page, uint32_t first,
                             TENON_SHARED Shared<Attention>& shared) {
    stage_page(page, 1, first_dim_, shared);
    barrier();
    for (uint32_t slot = 0; slot < page_tokens; ++slot) {
      TENON_UNROLL for (uint32_t k = 0; k < warp_queries; ++k) {
        if (query(k) >= count_ || !sees(k, first + slot)) continue;
        TENON_UNROLL for (uint32_t i = 0; i < lane_dims; ++i) {
          own_[k].sums[i] = fma(shared.weights[query(k)][slot],
                                shared.page[slot][i * warp_lanes + tid_.lane()], own_[k].sums[i]);
        }
      }
    }
    barrier();
  }

  TENON_DEVICE void store_query(uint32_t i, TENON_SHARED const Shared<Attention>& shared) const {
    Four four;
    TENON_UNROLL for (uint32_t j = 0; j < 4; ++j) four.values[j] =
        shared.queries[i][4 * tid_.lane() + j];
    store_head(a_, row_of(i), head_of(i), first_dim_ + 4 * tid_.lane(), four, i < count_);
  }

  TENON_DEVICE void store_partial(uint32_t i, uint32_t kv_split,
                                  SoftmaxState<lane_dims> softmax) const {
    const Pointer<float> partial =
        partial_of(a_, work_.first_slot + i / heads_, head_of(i), first_dim_, kv_split);
    if (tid_.lane() == 0) {
      partial[0] = softmax.max_score;
      partial[1] = softmax.sum_exp;
    }
    TENON_UNROLL for (uint32_t j = 0; j < lane_dims; ++j) {
      const uint32_t dim = j * warp_lanes + tid_.lane();
      if (first_dim_ + dim < a_.cache.head_dim) partial[partial_sums + dim] = softmax.sums[j];
    }
  }

  Attention a_;
  ThreadIndex tid_;
  Work work_;
  uint32_t sequence_;
  uint32_t kv_head_;
  uint32_t first_head_;
  uint32_t heads_;
  uint32_t count_;      ///< The number of queries.
  uint32_t first_dim_;  ///< Of the sums. Wider heads have a block for each tile of dimensions.
  uint32_t start_;      ///< The first position of the earliest window.
  uint32_t last_;       ///< The latest position.
  uint32_t starts_[warp_queries];
  uint32_t lasts_[warp_queries];
  SoftmaxState<lane_dims> own_[warp_queries];  ///< Over the current KV split.
};

TENON_DEVICE void run(Attention a, ThreadIndex tid, TENON_SHARED Shared<Attention>& shared) {
  const Work work = a.step.work(a.work_list, tid.y);
  if (work.rows != 0) QueryTile(a, tid, work).run(shared);
}

TENON_DEVICE void run(MergeKvSplits merge, ThreadIndex tid,
                      TENON_SHARED Shared<MergeKvSplits>& /*shared*/) {
  const Attention a = merge.attention;
  const Pointer<uint32_t> list = a.step.work_list(a.work_list);
  if (tid.x >= list[work_slot_count]) return;
  const uint32_t row = list[work_slot_rows + tid.x];
  const uint32_t quads = divide_up(a.cache.head_dim, 4);
  const uint32_t head = smaller(tid.across() / quads, a.op.heads - 1);
  const uint32_t dim = tid.across() % quads * 4;
  const uint32_t own = dim % tile_dims;
  const uint32_t reached = smaller(last_visible(a, row) / page_tokens + 1, kv_splits);
  SoftmaxState<4> merged = SoftmaxState<4>::of_sink(a.sinks, head);
  for (uint32_t kv_split = 0; kv_split < reached; ++kv_split) {
    const Pointer<float> partial = partial_of(a, tid.x, head, dim, kv_split);
    const Four sums = load_four(partial + partial_sums, own, own + a.cache.head_dim - dim);
    merged.merge(
        {partial[0], partial[1], {sums.values[0], sums.values[1], sums.values[2], sums.values[3]}});
  }
  Four four;
  TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) four.values[i] = merged.sums[i] / merged.sum_exp;
  store_head(a, row, head, dim, four, tid.across() / quads == head);
}

}  // namespace gpu
}  // namespace tenon
