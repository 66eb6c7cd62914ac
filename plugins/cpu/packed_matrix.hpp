#pragma once

#include <algorithm>
#include <array>
#include <bit>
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

  static constexpr uint32_t max_streams = Lookahead::runs;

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

  uint32_t piece_count(uint32_t numa_node, uint32_t input_rows) const override {
    if (input_rows > K::tile_rows) return Tiled::piece_count(numa_node, input_rows);
    return this->strips().count_on(numa_node) == 0 ? 0 : spacing_of(this->strips().on(numa_node));
  }

  void multiply(const Product& product, uint32_t numa_node, uint32_t piece) const override {
    if (product.y.count > K::tile_rows) return Tiled::multiply(product, numa_node, piece);
    with_constant<K::tile_rows>(product.y.count, [&](auto rows) {
      multiply_few<rows>(product, this->strips().on(numa_node), piece);
    });
  }

 private:
  /// With few rows, a piece is several distant strips that are read in turn, which keeps more
  /// misses in flight than one does. It has fewer if the threads would otherwise be short of
  /// pieces.
  static uint32_t spacing_of(const Strips::Run& run) {
    const uint32_t streams = std::clamp(run.count / (4 * run.threads), 1U, max_streams);
    return divide_up(run.count, std::bit_floor(streams));
  }

  /// While the streams each use a block, they share out the prefetching of their next ones.
  /// The last few pieces of a matrix may have three streams, and leave a quarter to the hardware.
  static std::array<Lookahead, max_streams> lookaheads(uint32_t streams, size_t stride) {
    // By measurement: a little under a block, but enough for a short block to arrive.
    constexpr size_t lead = std::max<size_t>(F::stored_bytes(), 768) - 256;
    streams = std::bit_ceil(streams);
    std::array<Lookahead, max_streams> all{};
    for (size_t part = 0; part < streams * Lookahead::runs; ++part) {
      const size_t own = part / Lookahead::runs, other = part % streams, quarter = part / streams;
      all[own].offsets[part % Lookahead::runs] =
          (other - own) * stride + lead + quarter * F::stored_bytes() / Lookahead::runs;
    }
    return all;
  }

  void decode(uint32_t row, uint32_t block, float* out) const override {
    format_.decode(this->strips()[row / K::strip_rows], block, row % K::strip_rows, out);
  }

  void unpack(const std::byte* strip, uint32_t /*rows_left*/, uint32_t block,
              typename K::Unpacked& unpacked) const override {
    format_.unpack(strip, block, unpacked);
  }

  template <int Rows>
  [[gnu::noinline]] void multiply_few(const Product& product, const Strips::Run& run,
                                      uint32_t piece) const {
    const auto* inputs = reinterpret_cast<const typename K::Input*>(product.prepared);
    const uint32_t spacing = spacing_of(run);
    const uint32_t streams = divide_up(run.count - piece, spacing);
    const std::byte* first = this->strips()[run.first + piece];
    const size_t stride = spacing * this->strips().strip_bytes();
    const auto ahead = lookaheads(streams, stride);
    alignas(cache_line) float sums[max_streams][Rows * K::strip_rows] = {};
    for (uint32_t block = 0; block < this->blocks(); ++block, inputs += Rows) {
#pragma GCC unroll 1
      for (uint32_t stream = 0; stream < streams; ++stream) {
        // Or g++ would load all the inputs before this loop, and spill them.
        asm volatile("" : "+r"(inputs));
        format_.template accumulate<Rows>(first + stream * stride, block, inputs, sums[stream],
                                          ahead[stream]);
      }
    }
    for (uint32_t stream = 0; stream < streams; ++stream) {
      this->finish(sums[stream], run.first + piece + stream * spacing, 0, Rows, product);
    }
  }

  F format_;
  size_t row_bytes_;
};

}  // namespace tenon::cpu
