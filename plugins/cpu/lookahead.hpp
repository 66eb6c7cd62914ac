#pragma once

#include <array>
#include <cstddef>

#include "vector.hpp"

namespace tenon::cpu {

/// Whether this CPU is one for which Lookahead's far runs cost more than they gain.
bool reads_fastest_in_order();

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

  /// For block `index` of consecutive ones. The far runs begin `lead` bytes after its group, which
  /// has enough blocks for them to lie well apart.
  template <size_t BlockBytes>
  static Lookahead of_block(size_t index, size_t lead) {
    constexpr size_t distance = 2048;
    constexpr size_t group = divide_up(distance, BlockBytes);
    Lookahead first{.near = distance};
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

/// For what is in the cache already.
struct NoLookahead {
  template <size_t Bytes>
  void fetch(const void* /*piece*/, size_t /*index*/) const {}
  NoLookahead rest(size_t /*done*/, size_t /*moved*/) const { return {}; }
};

}  // namespace tenon::cpu
