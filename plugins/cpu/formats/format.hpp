// What the GEMM and the GEMV in matmul/ need to know about an encoding.
//
// A matrix is cut into strips of `strip_rows` rows, one row to a lane, and each strip into blocks
// of `block_columns` columns. So no sum ever crosses lanes, and the vector width changes no result.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <tenon/abi/weight.h>

#include "options.hpp"
#include "prefetch.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// The rows of one strip, as the host gave them.
struct SourceRows {
  const std::byte* first;
  size_t stride;
  uint32_t count;

  /// A short strip is padded with copies of its last row.
  const std::byte* operator[](uint32_t row) const {
    return first + std::min(row, count - 1) * stride;
  }
};

/// Copies piece `index` of the `size` bytes at `from`, where each piece has `Bytes`. The last may
/// be short, and is padded with zeros.
template <size_t Bytes>
TENON_INLINE void copy_padded(const std::byte* from, size_t size, size_t index, void* to) {
  const size_t first = index * Bytes;
  if (first + Bytes <= size) {
    std::memcpy(to, from + first, Bytes);
  } else {
    std::memset(to, 0, Bytes);
    std::memcpy(to, from + first, size - first);
  }
}

/// A matmul microkernel, which several encodings may share.
template <class K>
concept BlockKernel =
    requires(typename K::Unpacked unpacked, typename K::Input input, float* floats) {
      { K::precision } -> std::convertible_to<const char*>;
      {
        K::strip_rows + K::block_columns + K::tile_rows + K::batch_rows(Options{})
      } -> std::convertible_to<uint32_t>;

      // Input: one block of one row of activations, in the kernel's own form. take() runs for all
      // of a row's blocks before complete() reads any back, which avoids stalls on store
      // forwarding.
      input.take(floats);
      input.complete();

      // Unpacked: one block of one strip, widened for use with many rows of activations. This adds
      // its results for up to `tile_rows` inputs to sums[inputs, strip_rows], and prefetches as
      // many more.
      K::template accumulate<1>(unpacked, &input, floats);

      // It may also have `Wide` and `wide_rows`, as in tile_kernel.hpp.
    };

/// An encoding that is repacked at load time: at about its size on disk, in the order in which it
/// is read. Each call is about one block of one strip.
template <class F, class K = typename F::Kernel>
concept PackedFormat =
    BlockKernel<K> && std::constructible_from<F, const tenon_weight_desc&> &&
    requires(const F format, SourceRows rows, std::byte* strip, uint32_t block, uint32_t row,
             typename K::Unpacked unpacked, typename K::Input input, float* floats) {
      { F::stored_bytes() } -> std::convertible_to<size_t>;  // Of a block, or about that.
      { format.strip_bytes() } -> std::convertible_to<size_t>;
      format.pack(rows, block, strip);
      format.decode(strip, block, row, floats);
      format.unpack(strip, block, unpacked);

      // The GEMV step: unpacks in registers, and gives the same bits as the GEMM.
      format.template accumulate<1>(strip, block, &input, floats, PrefetchPlan{});
    };

/// An encoding that can be used as the host gave it. A row has `source_bytes` for each block.
template <class F, class K = typename F::Kernel>
concept PlainFormat = BlockKernel<K> && std::constructible_from<F, const tenon_weight_desc&> &&
                      requires(const F format, SourceRows rows, uint32_t block,
                               typename K::Unpacked unpacked, float* floats) {
                        { F::source_bytes } -> std::convertible_to<size_t>;
                        format.decode_source(rows.first, block, floats);
                        format.unpack_source(rows, block, unpacked);
                      };

}  // namespace tenon::cpu
