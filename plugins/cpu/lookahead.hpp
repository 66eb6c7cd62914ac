#pragma once

#include <array>
#include <cstddef>

#include "vector.hpp"

namespace tenon::cpu {

/// What to prefetch while one piece of memory is used: four runs, each a quarter as long.
///
/// A core reads memory fastest from about four places at once, a line or two from each in turn.
/// With kilobytes from each in turn, it gets a quarter less.
struct Lookahead {
  static constexpr size_t runs = 4;

  /// From the piece's start to each run's.
  std::array<ptrdiff_t, runs> offsets;

  /// To be called for each `Bytes` of the piece, with their number in it.
  template <size_t Bytes>
  TENON_INLINE void fetch(const void* piece, size_t index) const {
    if constexpr (Bytes <= 2 * cache_line) {
      prefetch<Bytes>(piece, offsets[index % runs] + index / runs * Bytes);
    } else {
      TENON_UNROLL for (const ptrdiff_t offset : offsets) {
        prefetch<Bytes / runs>(piece, offset + index * (Bytes / runs));
      }
    }
  }

  /// For the rest of a piece of which `done` bytes are used, and that now starts `moved` later.
  Lookahead rest(size_t done, size_t moved) const {
    Lookahead later = *this;
    for (ptrdiff_t& offset : later.offsets) offset += done / runs - moved;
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
