#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "vector.hpp"

namespace tenon::cpu {

/// Where the far runs of a stream of blocks lie. Each is the fastest on some CPU.
enum class ReadPattern : uint8_t {
  in_order,    ///< There are none.
  short_runs,  ///< They share a few KiB.
  long_runs    ///< They lie about 8 KiB apart.
};

/// Measured on Zen 3, 4 and 5. Every other CPU gets Zen 3's, the long runs.
ReadPattern read_pattern();

/// What to prefetch while one piece of memory is used.
///
/// Most cores read memory fastest from about four places at once, a line or two from each in turn,
/// and a second-level cache can wait for more lines than a first. So four far runs, each a quarter
/// of the piece's length, go to the second level. A near one moves what has arrived to the first.
struct Lookahead {
  static constexpr size_t runs = 4;

  /// From the piece's start to each run's.
  std::array<ptrdiff_t, runs> far;
  ptrdiff_t near;

  /// The near run alone fetches from memory. The far ones stay on the piece, and so do nothing.
  static Lookahead in_order() { return {.far = {}, .near = 12288}; }

  /// For block `index` of consecutive ones, in groups of at least `GroupBytes`. The far runs share
  /// a group's worth of memory, which begins `lead` bytes after the block's own group.
  template <size_t BlockBytes, size_t GroupBytes>
  static Lookahead of_block(size_t index, size_t lead) {
    constexpr size_t group = divide_up(GroupBytes, BlockBytes);
    Lookahead first{.near = 2048};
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
  Lookahead rest(size_t done, size_t moved) const {
    Lookahead later = *this;
    for (ptrdiff_t& offset : later.far) offset += done / runs - moved;
    later.near += done - moved;
    return later;
  }
};

/// What a thread prefetches along its share of a matrix. The distances are by measurement.
class StripLookahead {
 public:
  /// With a small share, runs that reach far would mostly fetch the next thread's.
  StripLookahead(ReadPattern pattern, size_t share_strips, size_t strip_bytes)
      : pattern_(pattern), lead_(share_strips >= 4 ? 6144 : 0) {
    if (pattern == ReadPattern::long_runs && share_strips * strip_bytes < 4 * long_group) {
      pattern_ = ReadPattern::in_order;
    }
  }

  template <size_t BlockBytes>
  TENON_INLINE Lookahead at_block(size_t index) const {
    if (pattern_ == ReadPattern::in_order) return Lookahead::in_order();
    return pattern_ == ReadPattern::long_runs
               ? Lookahead::of_block<BlockBytes, long_group>(index, 0)
               : Lookahead::of_block<BlockBytes, short_group>(index, lead_);
  }

 private:
  static constexpr size_t short_group = 2048;
  static constexpr size_t long_group = 32768;

  ReadPattern pattern_;
  size_t lead_;
};

/// For what is in the cache already.
struct NoLookahead {
  template <size_t Bytes>
  void fetch(const void* /*piece*/, size_t /*index*/) const {}
  NoLookahead rest(size_t /*done*/, size_t /*moved*/) const { return {}; }
};

}  // namespace tenon::cpu
