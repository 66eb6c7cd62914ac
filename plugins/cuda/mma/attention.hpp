// Flash attention on tensor cores, for prompts and replies alike. A block has up to 64 queries that
// share a KV head, and streams their pages through shared memory, split by split. It merges the
// splits in shared memory if it has them all. Otherwise the last block to finish merges them from
// memory, by the same steps.
#pragma once

#include "kernels/rounding.hpp"
#include "mma/page_stream.hpp"
#include "mma/softmax.hpp"

namespace tenon::gpu {

template <uint32_t Dims, bool IsQuantized>
class AttentionTile {
  static constexpr AttentionShape shape{Dims};
  static constexpr uint32_t value_dims = shape.value_dims();
  static constexpr uint32_t dim_tiles = Dims / value_dims;
  using Pages = PageStream<Dims, IsQuantized>;
  static constexpr uint32_t merged_at = Pages::shared_bytes;
  static constexpr uint32_t masks_at = merged_at + mma_tile_queries * shape.merged_bytes();
  using Softmax = SplitSoftmax<Dims, IsQuantized>;
  using Type = Narrow<IsQuantized>;

 public:
  TENON_DEVICE AttentionTile(const Attention& a, Work work, ThreadIndex tid)
      : a_(a),
        work_(work),
        tid_(tid),
        group_(a.op.heads / a.cache.heads),
        kv_head_(tid.x / dim_tiles / divide_up(group_, mma_tile_queries)),
        first_query_(tid.x / dim_tiles % divide_up(group_, mma_tile_queries) * mma_tile_queries),
        first_dim_(tid.x % dim_tiles * value_dims),
        count_(smaller(work.rows * group_ - first_query_, mma_tile_queries)),
        pages_(a, work, kv_head_, first_dim_) {}

  TENON_DEVICE void run(Pointer<uint32_t> ticket) {
    pages_.open(tid_);
    TENON_UNROLL for (uint32_t r = 0; r < 2; ++r) {
      last_[r] = last_visible(a_, row_of(own_query(r)));
      merged_[r] = Normalizer::of_sink(a_.sinks, head_of(own_query(r)));
    }
    if (work_.parts == 1 && has_queries()) for_each_merged([](uint2& two, auto...) { two = {}; });
    await_inputs();
    pages_.start_copies(tid_);
    if (has_queries()) load_queries();
    TENON_ROLLED while (!pages_.is_done()) {
      const uint32_t split = attend_split();
      if (has_queries()) work_.parts == 1 ? merge_split() : store_split(split);
    }
    pin(tid_.index);
    if (work_.parts == 1) return store_merged();
    if (arrives_last(ticket, work_.parts, tid_)) merge_partials();
  }

 private:
  /// Query i is head i % group of row i / group. One that is past the end repeats the last.
  TENON_DEVICE uint32_t row_of(uint32_t query) const { return work_.first_row + in_work(query); }
  TENON_DEVICE uint32_t in_work(uint32_t query) const {
    return (first_query_ + smaller(query, count_ - 1)) / group_;
  }
  TENON_DEVICE uint32_t head_of(uint32_t query) const {
    return kv_head_ * group_ + (first_query_ + smaller(query, count_ - 1)) % group_;
  }
  TENON_DEVICE uint32_t own_query(uint32_t r) const {
    return 16 * tid_.warp() + Lane(tid_).row(2 * r);
  }
  TENON_DEVICE bool has_queries() const { return 16 * tid_.warp() < count_; }
  TENON_DEVICE Pointer<float> partial(uint32_t query, uint32_t split) const {
    return partial_of(a_, work_.first_slot + in_work(query), head_of(query), first_dim_, split);
  }

  TENON_DEVICE void load_queries() {
    const uint32_t first = Lane(tid_).column(0);
    const uint32_t left = a_.cache.head_dim - smaller(a_.cache.head_dim, first);
    Pointer<float> x[2];
    TENON_UNROLL for (uint32_t r = 0; r < 2; ++r) {
      x[r] = a_.queries[row_of(own_query(r))] + (head_of(own_query(r)) * a_.cache.head_dim + first);
    }
    const auto pair = [&](uint32_t r, uint32_t dim) {
      return Type::pair(dim < left ? x[r][dim] : 0.0F, dim + 1 < left ? x[r][dim + 1] : 0.0F);
    };
    TENON_UNROLL for (uint32_t k = 0; k < Dims / 16; ++k) {
      queries_[k] = {pair(0, 16 * k), pair(1, 16 * k), pair(0, 16 * k + 8), pair(1, 16 * k + 8)};
    }
  }

  /// Takes the stream's next split, and returns its number.
  TENON_DEVICE uint32_t attend_split() {
    split_.clear();
    StagedPage page{};
    TENON_ROLLED while (!page.ends_split()) {
      page = pages_.next(tid_);
      uint32_t seen[2] = {~0U, ~0U};
      if (page.is_partly_seen()) {
        TENON_UNROLL for (uint32_t r = 0; r < 2; ++r) {
          seen[r] = seen_slots(a_, page.number() * page_tokens, row_of(own_query(r)), last_[r]);
        }
        split_.take_out_non_finite(page.stage, seen, masks_at, tid_);
      }
      if (has_queries()) split_.add_page(a_.op, page.stage, seen, queries_, tid_);
    }
    split_.close();
    return page.number() % kv_splits;
  }

  TENON_DEVICE static uint32_t merged_sum_at(uint32_t query, uint32_t dim) {
    constexpr uint32_t stride = shape.merged_bytes();
    return merged_at + query * stride + 4 * dim;
  }

  /// Calls `body(two, c, r)` for the lane's two sums in each chunk of each of its queries.
  template <class Body>
  TENON_DEVICE void for_each_merged(const Body& body) const {
    TENON_UNROLL for (uint32_t i = 0; i < 2 * Softmax::value_chunks; ++i) {
      const uint32_t c = i / 2, r = i % 2;
      body(shared_at<uint2>(merged_sum_at(own_query(0) + 8 * r, 8 * c + Lane(tid_).column(0))), c,
           r);
    }
  }

  TENON_DEVICE void merge_split() {
    const Normalizer::Blend blends[2] = {merged_[0].merge(split_.rows[0]),
                                         merged_[1].merge(split_.rows[1])};
    for_each_merged([&](uint2& two, uint32_t c, uint32_t r) {
      const uint2 before = two;
      two = {bits_of(blends[r](float_of(before.x), split_.sums[c][2 * r])),
             bits_of(blends[r](float_of(before.y), split_.sums[c][2 * r + 1]))};
    });
  }

  TENON_DEVICE void store_split(uint32_t split) {
    pin(tid_.index);  // Or the addresses below would be held in registers throughout.
    TENON_UNROLL for (uint32_t r = 0; r < 2; ++r) {
      if (own_query(r) >= count_) continue;
      const Pointer<uint2> to{partial(own_query(r), split).address};
      to[0] = {bits_of(split_.rows[r].reference), bits_of(split_.rows[r].sum)};
      TENON_UNROLL for (uint32_t c = 0; c < Softmax::value_chunks; ++c) {
        const float* two = split_.sums[c] + 2 * r;
        (to + Lane(tid_).t)[partial_sums / 2 + 4 * c] = {bits_of(two[0]), bits_of(two[1])};
      }
    }
  }

  /// `four(query, dim)` is the result for four of the block's dimensions.
  template <class Results>
  TENON_DEVICE void store(const Results& four) const {
    constexpr uint32_t quads = value_dims / 4;
    const uint32_t dim = tid_.index % quads * 4;
    const uint32_t in_warp = tid_.lane() / quads;
    TENON_ROLLED for (uint32_t query = tid_.index / quads; query - in_warp < count_;
                      query += block_threads / quads) {
      const uint32_t head = head_of(query) * a_.cache.head_dim;
      store_result(a_.y, row_of(query), head + first_dim_ + dim, head + a_.cache.head_dim,
                   four(smaller(query, count_ - 1), dim),
                   query < count_ && first_dim_ + dim < a_.cache.head_dim);
    }
  }

  TENON_DEVICE void store_merged() const {
    TENON_UNROLL for (uint32_t r = 0; r < 2; ++r) {
      if (Lane(tid_).t == 0)
        shared_at<float>(merged_sum_at(own_query(r), value_dims)) = merged_[r].sum;
    }
    barrier();
    store([&](uint32_t query, uint32_t dim) {
      return normalized(four_of(shared_at<Chunk>(merged_sum_at(query, dim))),
                        shared_at<float>(merged_sum_at(query, value_dims)));
    });
  }

  TENON_DEVICE void merge_partials() const {
    constexpr uint32_t together = TENON_MERGED_SPLITS;
    store([&](uint32_t query, uint32_t dim) {
      Normalizer all = Normalizer::of_sink(a_.sinks, head_of(query));
      Four sums{};
      const Pointer<float> first = partial(query, 0);
      TENON_ROLLED for (uint32_t base = 0; base < pages_.visible.splits(); base += together) {
        uint2 rows[together];
        Chunk loaded[together];
        TENON_UNROLL for (uint32_t i = 0; i < together; ++i) {
          const Pointer<float> own = first + (base + i) * (partial_sums + value_dims);
          const bool exists = base + i < kv_splits && pages_.visible.count(base + i) != 0;
          rows[i] = exists ? Pointer<uint2>{own.address}[0] : uint2{bits_of(minus_infinity()), 0};
          loaded[i] = exists ? Pointer<Chunk>{(own + partial_sums + dim).address}[0] : Chunk{};
        }
        TENON_UNROLL for (uint32_t i = 0; i < together; ++i) {
          const Normalizer::Blend blend = all.merge({float_of(rows[i].x), float_of(rows[i].y)});
          TENON_UNROLL for (uint32_t j = 0; j < 4; ++j) {
            sums.values[j] = blend(sums.values[j], float_of(word_of(loaded[i], j)));
          }
        }
      }
      return normalized(sums, all.sum);
    });
  }

  const Attention& a_;
  Work work_;
  ThreadIndex tid_;
  uint32_t group_;
  uint32_t kv_head_;
  uint32_t first_query_;
  uint32_t first_dim_;  ///< Of the values. Wider heads have a block for each tile of dimensions.
  uint32_t count_;      ///< Of queries.
  Pages pages_;
  uint32_t last_[2];
  Chunk queries_[Dims / 16];
  Softmax split_;
  Normalizer merged_[2];
};

template <uint32_t Dims>
TENON_DEVICE void attend(const MmaAttention& a, ThreadIndex tid) {
  const Work work = a.attention.step.work(a.attention.work_list, tid.y);
  if (work.rows == 0) return;
  const Pointer<uint32_t> ticket = a.tickets + (work.first_slot * a.blocks + tid.x);
  if (a.attention.cache.bits == 16) {
    AttentionTile<Dims, false>(a.attention, work, tid).run(ticket);
  } else {
    AttentionTile<Dims, true>(a.attention, work, tid).run(ticket);
  }
}

TENON_DEVICE void run(const MmaAttention64& a, ThreadIndex tid) { attend<64>(a, tid); }
TENON_DEVICE void run(const MmaAttention128& a, ThreadIndex tid) { attend<128>(a, tid); }
TENON_DEVICE void run(const MmaAttention256& a, ThreadIndex tid) { attend<256>(a, tid); }

}  // namespace tenon::gpu
