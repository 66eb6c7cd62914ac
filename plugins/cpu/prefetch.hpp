// Software prefetching for the loops that stream weights or the KV cache from memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "vector.hpp"

namespace tenon::cpu {

/// How far apart the L2 prefetch streams ("far runs") lie. Each pattern is the fastest on some CPU.
enum class ReadPattern : uint8_t {
  in_order,    ///< Only the L1 stream is used.
  short_runs,  ///< They share a few KiB.
  long_runs    ///< They lie about 8 KiB apart.
};

/// The addresses to prefetch while one piece of memory is read.
///
/// Most cores read memory fastest as about four interleaved streams, and L2 allows more outstanding
/// misses than L1. So four far runs, each a quarter of the piece's length, prefetch into L2, and
/// one near run moves what has arrived into L1.
struct PrefetchPlan {
  static constexpr size_t runs = 4;

  /// From the piece's start to each run's.
  std::array<ptrdiff_t, runs> far;
  ptrdiff_t near;

  /// A single stream into L1. The far runs point at the piece itself, and so fetch nothing new.
  static PrefetchPlan in_order() { return {.far = {}, .near = 12288}; }

  /// For block `index` of consecutive ones, in groups of at least `GroupBytes`. The far runs share
  /// a group's worth of memory, which begins `lead` bytes after the block's own group.
  template <size_t BlockBytes, size_t GroupBytes>
  static PrefetchPlan of_block(size_t index, size_t lead) {
    constexpr size_t group = divide_up(GroupBytes, BlockBytes);
    PrefetchPlan first{.near = 2048};
    for (size_t run = 0; run < runs; ++run) {
      first.far[run] = lead + (runs + run) * group * BlockBytes / runs;
    }
    const size_t done = index % group * BlockBytes;
    return first.rest(done, done);
  }

  /// To be called for each `Bytes` of the piece, with their number in it.
  template <size_t Bytes>
  TENON_INLINE void fetch(const void* piece, size_t index) const {
    prefetch<Bytes>(piece, near + index * Bytes);
    if constexpr (Bytes <= 2 * cache_line) {
      prefetch<Bytes, CacheLevel::second>(piece, far[index % runs] + index / runs * Bytes);
    } else {
      TENON_UNROLL for (const ptrdiff_t offset : far) {
        prefetch<Bytes / runs, CacheLevel::second>(piece, offset + index * (Bytes / runs));
      }
    }
  }

  /// For the rest of a piece of which `done` bytes are used, and that now starts `moved` later.
  PrefetchPlan rest(size_t done, size_t moved) const {
    PrefetchPlan later = *this;
    for (ptrdiff_t& offset : later.far) offset += done / runs - moved;
    later.near += done - moved;
    return later;
  }
};

/// Makes the prefetch plans along a thread's share of a matrix. The distances were measured.
class StripPrefetcher {
 public:
  /// With a small share, runs that reach far would mostly fetch the next thread's.
  StripPrefetcher(ReadPattern pattern, size_t share_strips, size_t strip_bytes)
      : pattern_(pattern), lead_(share_strips >= 4 ? 6144 : 0) {
    if (pattern == ReadPattern::long_runs && share_strips * strip_bytes < 4 * long_group) {
      pattern_ = ReadPattern::in_order;
    }
  }

  template <size_t BlockBytes>
  TENON_INLINE PrefetchPlan at_block(size_t index) const {
    if (pattern_ == ReadPattern::in_order) return PrefetchPlan::in_order();
    return pattern_ == ReadPattern::long_runs
               ? PrefetchPlan::of_block<BlockBytes, long_group>(index, 0)
               : PrefetchPlan::of_block<BlockBytes, short_group>(index, lead_);
  }

 private:
  static constexpr size_t short_group = 2048;
  static constexpr size_t long_group = 32768;

  ReadPattern pattern_;
  size_t lead_;
};

/// For data that is in the CPU cache already.
struct NoPrefetch {
  template <size_t Bytes>
  void fetch(const void* /*piece*/, size_t /*index*/) const {}
  NoPrefetch rest(size_t /*done*/, size_t /*moved*/) const { return {}; }
};

}  // namespace tenon::cpu
