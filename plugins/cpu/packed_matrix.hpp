#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "formats/format.hpp"
#include "lookahead.hpp"
#include "tiled_matrix.hpp"
#include "vector.hpp"
#include "weight_arena.hpp"

namespace tenon::cpu {

/// A matrix whose strips are packed, so that a few rows of activations need no unpacked copy.
template <PackedFormat F>
class PackedMatrix final : public TiledMatrix<typename F::Kernel> {
  using K = typename F::Kernel;
  using Tiled = TiledMatrix<K>;

  /// Up to this many tiles of rows, unpacking a block for each costs less than a copy would.
  static constexpr uint32_t max_tiles = 4;

 public:
  PackedMatrix(const tenon_weight_desc& desc, WeightArena& arena)
      : Tiled(desc, F(desc).strip_bytes(), arena), format_(desc), row_bytes_(desc.row_bytes) {}

  static plugin::WeightSize measure(const tenon_weight_desc& desc) {
    return {F(desc).strip_bytes() * divide_up(desc.rows, K::strip_rows), K::strip_rows};
  }
  static std::unique_ptr<Matrix> create(const tenon_weight_desc& desc, WeightArena& arena) {
    return std::make_unique<PackedMatrix>(desc, arena);
  }

  void write(uint32_t first_row, uint32_t row_count, const std::byte* rows) override {
    for (uint32_t first = 0; first < row_count; first += K::strip_rows) {
      const SourceRows source{rows + first * row_bytes_, row_bytes_, row_count - first};
      std::byte* strip = this->strips()[(first_row + first) / K::strip_rows];
      for (uint32_t block = 0; block < this->blocks(); ++block) format_.pack(source, block, strip);
    }
  }

  void multiply(const Product& product, uint32_t numa_node, uint32_t piece) const override {
    const uint32_t tiles = divide_up(product.y.count, K::tile_rows);
    if (tiles > max_tiles) return Tiled::multiply(product, numa_node, piece);
    with_constant<K::tile_rows>(divide_up(product.y.count, tiles), [&](auto rows) {
      multiply_few<rows>(product, this->strips().on(numa_node), piece);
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

  /// In tiles of `Rows`. The last may overlap the one before it.
  template <int Rows>
  [[gnu::noinline]] void multiply_few(const Product& product, const Strips::Run& run,
                                      uint32_t piece) const {
    const auto* inputs = reinterpret_cast<const typename K::Input*>(product.prepared);
    const std::byte* strip = this->strips()[run.first + piece];
    const StripLookahead lookahead(pattern_, run.count / run.threads, this->strips().strip_bytes());
    const size_t earlier_blocks = size_t{piece} * this->blocks();
    const uint32_t count = product.y.count;
    const uint32_t tiles = divide_up(count, Rows);
    const auto first_row = [count](uint32_t tile) { return std::min(tile * Rows, count - Rows); };
    alignas(cache_line) float sums[max_tiles][Rows * K::strip_rows];
    for (uint32_t tile = 0; tile < tiles; ++tile) std::ranges::fill(sums[tile], 0.0F);
    for (uint32_t block = 0; block < this->blocks(); ++block, inputs += count) {
      const Lookahead ahead = lookahead.at_block<F::stored_bytes()>(earlier_blocks + block);
#pragma GCC unroll 1
      for (uint32_t tile = 0; tile < tiles; ++tile) {
        // Or g++ would unpack the block before this loop, and spill it.
        asm volatile("" : "+r"(strip));
        format_.template accumulate<Rows>(strip, block, inputs + first_row(tile), sums[tile],
                                          ahead);
      }
    }
    for (uint32_t tile = 0; tile < tiles; ++tile) {
      this->finish(sums[tile], run.first + piece, first_row(tile), Rows, product);
    }
  }

  F format_;
  size_t row_bytes_;
  ReadPattern pattern_ = read_pattern();
};

}  // namespace tenon::cpu
