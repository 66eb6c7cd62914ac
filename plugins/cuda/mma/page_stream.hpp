// Streams the pages of a block's KV splits through shared memory, as 16-bit floats.
#pragma once

#include "kernels/kv_cache.hpp"
#include "mma/softmax.hpp"

namespace tenon::gpu {

/// The pages that some row of a tile sees: those of the leading tokens, and those of the windows.
class VisiblePages {
 public:
  TENON_DEVICE VisiblePages(const Attention& a, Work work)
      : start_(window_start(a, work.first_row) / page_tokens),
        end_(last_visible(a, work.first_row + work.rows - 1) / page_tokens + 1),
        leading_(smaller(divide_up(a.op.leading, page_tokens), start_)) {}

  TENON_DEVICE uint32_t count(uint32_t split) const {
    return below(leading_, split) + below(end_, split) - below(start_, split);
  }
  TENON_DEVICE uint32_t page(uint32_t split, uint32_t index) const {
    const uint32_t leading = below(leading_, split);
    return split + kv_splits * (index < leading ? index : index - leading + below(start_, split));
  }
  TENON_DEVICE uint32_t splits() const { return smaller(end_, kv_splits); }

 private:
  TENON_DEVICE static uint32_t below(uint32_t page, uint32_t split) {
    return (page + kv_splits - 1 - split) / kv_splits;
  }

  uint32_t start_, end_, leading_;
};

struct StagedPage {
  static constexpr uint32_t last_of_split = 1, partly_seen = 2;

  TENON_DEVICE uint32_t number() const { return entry / 4; }
  TENON_DEVICE bool ends_split() const { return (entry & last_of_split) != 0; }

  /// Whether some row of the tile does not see all of it.
  TENON_DEVICE bool is_partly_seen() const { return (entry & partly_seen) != 0; }

  uint32_t stage;  ///< Its offset in shared memory.
  uint32_t entry;  ///< Four times its number in the sequence, plus those flags.
};

/// The whole block makes each call together.
template <uint32_t Dims, bool IsQuantized>
class PageStream {
  static constexpr AttentionShape shape{Dims};
  static constexpr uint32_t stages = shape.stages(), stage_bytes = shape.stage_bytes();
  static constexpr uint32_t value_dims = shape.value_dims();
  static constexpr uint32_t run_bytes = 4 * page_chunk_bytes;
  static constexpr uint32_t addresses_at = stages * stage_bytes;
  static constexpr uint32_t visits_at = addresses_at + 8 * listed_pages;
  using Type = Narrow<IsQuantized>;

 public:
  /// It takes the start of shared memory.
  static constexpr uint32_t shared_bytes = visits_at + 4 * listed_pages;

  TENON_DEVICE PageStream(const Attention& a, Work work, uint32_t kv_head, uint32_t first_dim)
      : visible(a, work),
        a_(a),
        work_(work),
        kv_head_(kv_head),
        first_dim_(first_dim),
        runs_(divide_up(a.cache.head_dim, run_columns)) {}

  /// Needs nothing that a kernel writes.
  TENON_DEVICE void open(ThreadIndex tid) {
    if (runs_ * run_columns != Dims) clear_stages(tid);
    visits_ = list_pages(0, tid);
    barrier();
    prefetch_first_pages(tid);
  }

  TENON_DEVICE void start_copies(ThreadIndex tid) const {
    TENON_ROLLED for (uint32_t ahead = 0; ahead < stages - 1; ++ahead) start_copy(ahead, tid);
  }

  TENON_DEVICE bool is_done() const { return visit_ == visits_; }

  /// The page before this one may be overwritten from now on.
  TENON_DEVICE StagedPage next(ThreadIndex tid) {
    const uint32_t index = visit_ % listed_pages;
    if (index == 0 && visit_ != 0) {
      barrier();
      pin(tid.index);
      list_pages(visit_, tid);
      barrier();
      start_copies(tid);
    }
    await_copies<stages - 2>();
    barrier();
    start_copy(stages - 1, tid);
    ++visit_;
    return {index % stages * stage_bytes, shared_at<uint32_t>(visits_at + 4 * index)};
  }

  const VisiblePages visible;

 private:
  /// The runs that a narrower head lacks are never copied, and must be zeros.
  TENON_DEVICE void clear_stages(ThreadIndex tid) const {
    for (uint32_t at = tid.index * chunk_bytes; at < addresses_at;
         at += block_threads * chunk_bytes) {
      shared_at<Chunk>(at) = {};
    }
  }

  /// The block visits its splits in order. This looks up the pages of the visits from `first` on,
  /// and returns the count of all visits.
  TENON_DEVICE uint32_t list_pages(uint32_t first, ThreadIndex tid) const {
    const uint32_t sequence = a_.step.of_row(work_.first_row, row_sequence);
    uint32_t before = 0;
    TENON_ROLLED for (uint32_t own = tid.index; own < listed_pages; own += block_threads) {
      uint32_t visit = no_page;
      before = 0;
      TENON_ROLLED for (uint32_t split = work_.part; split < visible.splits();
                        split += work_.parts) {
        const uint32_t count = visible.count(split), index = first + own - before;
        const uint32_t flag = index + 1 == count ? StagedPage::last_of_split : 0;
        if (index < count) visit = 4 * visible.page(split, index) + flag;
        before += count;
      }
      if (visit == no_page) break;
      const uint32_t position = visit / 4 * page_tokens;
      const auto seen_by = [&](uint32_t row) {
        return seen_slots(a_, position, row, last_visible(a_, row));
      };
      const uint32_t seen = seen_by(work_.first_row) & seen_by(work_.first_row + work_.rows - 1);
      shared_at<uint32_t>(visits_at + 4 * own) =
          visit | (seen != ~0U ? StagedPage::partly_seen : 0);
      shared_at<uint64_t>(addresses_at + 8 * own) = a_.cache.pages.at(a_.step, sequence, position);
    }
    return before;
  }

  /// A page between two rows' windows may be absent. Its stage keeps what it held, all unseen.
  TENON_DEVICE uint64_t page_address(uint32_t visit) const {
    return shared_at<uint64_t>(addresses_at + 8 * visit);
  }

  TENON_DEVICE void prefetch_first_pages(ThreadIndex tid) const {
    if (tid.warp() >= visits_ || page_address(tid.warp()) == 0) return;
    const uint32_t bytes = 2 * runs_ * cached_run_bytes(a_.cache.bits);
    prefetch(page_address(tid.warp()) + kv_head_ * bytes, bytes, tid.lane());
  }

  /// A stage has the runs of the keys, and then those of the block's dimensions of the values.
  TENON_DEVICE void stage_page(uint32_t stage, uint64_t page, ThreadIndex tid) const {
    constexpr uint32_t key_runs = Dims / run_columns;
    constexpr uint32_t all_runs = key_runs + value_dims / run_columns;
    const uint32_t first_key = 2 * kv_head_ * runs_, skipped = first_dim_ / run_columns;
    const uint32_t first_value = first_key + runs_ + skipped;
    const auto exists = [&](uint32_t i) {
      return (i < key_runs ? i : i - key_runs + skipped) < runs_;
    };
    if constexpr (IsQuantized) {
      TENON_ROLLED for (uint32_t i = tid.warp(); i < all_runs; i += block_threads / warp_lanes) {
        const uint32_t run = i < key_runs ? first_key + i : first_value + i - key_runs;
        if (exists(i)) dequantize(stage + i * run_bytes, page, run, tid);
      }
    } else {
      const uint32_t own = tid.index * chunk_bytes;
      const uint64_t keys = page + (first_key * run_bytes + own);
      const uint64_t values = page + (first_value * run_bytes + own);
      TENON_UNROLL for (uint32_t i = 0; i < all_runs; ++i) {
        const uint64_t from =
            i < key_runs ? keys + i * run_bytes : values + (i - key_runs) * run_bytes;
        if (exists(i)) copy_async(stage + own + i * run_bytes, from);
      }
    }
  }

  TENON_DEVICE void dequantize(uint32_t to, uint64_t page, uint32_t run, ThreadIndex tid) const {
    pin(run);
    float x[run_columns];
    CachedRun(a_.cache.bits, page, run, tid.lane()).read_quantized(x);
    TENON_UNROLL for (uint32_t c = 0; c < 4; ++c) {
      const float* own = x + 8 * c;
      shared_at<Chunk>(to + c * page_chunk_bytes + tid.lane() * chunk_bytes) = {
          Type::pair(own[0], own[1]), Type::pair(own[2], own[3]), Type::pair(own[4], own[5]),
          Type::pair(own[6], own[7])};
    }
  }

  TENON_DEVICE void start_copy(uint32_t ahead, ThreadIndex tid) const {
    const uint32_t index = visit_ % listed_pages + ahead;
    if (visit_ + ahead < visits_ && index < listed_pages && page_address(index) != 0) {
      stage_page(index % stages * stage_bytes, page_address(index), tid);
    }
    commit_copies();
  }

  const Attention& a_;
  Work work_;
  uint32_t kv_head_;
  uint32_t first_dim_;
  uint32_t runs_;
  uint32_t visits_ = 0;
  uint32_t visit_ = 0;
};

}  // namespace tenon::gpu
