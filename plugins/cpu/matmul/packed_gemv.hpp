// The GEMV: a matmul for one or a few rows, bound by memory bandwidth, which streams the weights
// and unpacks them in registers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "formats/format.hpp"
#include "matmul/tiled_gemm.hpp"
#include "matmul/weight_arena.hpp"
#include "prefetch.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// A matrix that is repacked at load time. It runs the GEMV for few rows, and else the GEMM.
template <PackedFormat F>
class PackedMatrix : public TiledMatrix<typename F::Kernel> {
  using K = typename F::Kernel;
  using Tiled = TiledMatrix<K>;

  /// Up to this many tiles of rows, unpacking a block for each is faster than the GEMM. A format
  /// that is slow to unpack gets one tile, of a height of its own.
  static constexpr bool has_own_tile = requires { F::gemv_rows; };
  static constexpr uint32_t max_tiles = has_own_tile ? 1 : 4;
  static constexpr uint32_t tile_rows = [] {
    if constexpr (has_own_tile) return F::gemv_rows;
    return K::tile_rows;
  }();

 public:
  template <class Memory>
  PackedMatrix(const tenon_weight_desc& desc, const Options& options, Memory& memory)
      : Tiled(desc, options, F(desc).strip_bytes(), memory),
        format_(desc),
        row_bytes_(desc.row_bytes),
        pattern_(options.prefetch) {}

  static plugin::WeightSize measure(const tenon_weight_desc& desc) {
    return {F(desc).strip_bytes() * divide_up(desc.rows, K::strip_rows), K::strip_rows};
  }
  static std::unique_ptr<Matrix> create(const tenon_weight_desc& desc, const Options& options,
                                        WeightArena& arena) {
    return std::make_unique<PackedMatrix>(desc, options, arena);
  }

  void write(uint32_t first_row, uint32_t row_count, const std::byte* rows) override {
    for (uint32_t first = 0; first < row_count; first += K::strip_rows) {
      const SourceRows source{rows + first * row_bytes_, row_bytes_, row_count - first};
      std::byte* strip = this->strips()[(first_row + first) / K::strip_rows];
      for (uint32_t block = 0; block < this->blocks(); ++block) format_.pack(source, block, strip);
    }
  }

  void multiply(const Matmul& matmul, uint32_t numa_node, uint32_t piece) const override {
    const uint32_t tiles = divide_up(matmul.y.count, tile_rows);
    if (tiles > max_tiles) return Tiled::multiply(matmul, numa_node, piece);
    with_constant<tile_rows>(divide_up(matmul.y.count, tiles), [&](auto rows) {
      gemv<rows>(matmul, this->strips().on(numa_node), piece);
    });
  }

 private:
  void decode(uint32_t row, uint32_t block, float* out) const override {
    format_.decode(this->strips()[row / K::strip_rows], block, row % K::strip_rows, out);
  }

  void unpack(const std::byte* strip, uint32_t /*rows_left*/, uint32_t block,
              typename K::Unpacked& unpacked) const override {
    format_.unpack(strip, block, unpacked);
  }

  size_t prefetch_distance() const override { return std::max<size_t>(F::stored_bytes(), 2304); }

  /// Multiplies one strip, in tiles of `Rows` rows. The last tile may overlap the one before it.
  template <int Rows>
  [[gnu::noinline]] void gemv(const Matmul& matmul, const Strips::Run& run, uint32_t piece) const {
    const auto* inputs = reinterpret_cast<const typename K::Input*>(matmul.prepared);
    const std::byte* strip = this->strips()[run.first + piece];
    const StripPrefetcher prefetcher(pattern_, run.count / run.threads,
                                     this->strips().strip_bytes());
    const size_t earlier_blocks = size_t{piece} * this->blocks();
    const uint32_t count = matmul.y.count;
    const uint32_t tiles = divide_up(count, Rows);
    const auto first_row = [count](uint32_t tile) { return std::min(tile * Rows, count - Rows); };
    this->prefetch_outputs(run.first + piece, 0, count, matmul);
    alignas(cache_line) float sums[max_tiles][Rows * K::strip_rows];
    for (uint32_t tile = 0; tile < tiles; ++tile) {
      TENON_UNROLL for (size_t at = 0; at < Rows * K::strip_rows; at += lanes)
          store(sums[tile] + at, isa::pinned(Floats{}));
    }
    for (uint32_t block = 0; block < this->blocks(); ++block, inputs += count) {
      const PrefetchPlan ahead = prefetcher.at_block<F::stored_bytes()>(earlier_blocks + block);
#pragma GCC unroll 1
      for (uint32_t tile = 0; tile < tiles; ++tile) {
        // A compiler barrier: g++ would hoist the unpacking out of this loop, and spill it.
        asm volatile("" : "+r"(strip));
        format_.template accumulate<Rows>(strip, block, inputs + first_row(tile), sums[tile],
                                          ahead);
      }
    }
    for (uint32_t tile = 0; tile < tiles; ++tile) {
      this->finish(sums[tile], run.first + piece, first_row(tile), Rows, matmul);
    }
  }

  F format_;
  size_t row_bytes_;
  ReadPattern pattern_;
};

}  // namespace tenon::cpu
