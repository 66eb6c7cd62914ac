#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "formats/format.hpp"
#include "tiled_matrix.hpp"
#include "vector.hpp"
#include "weight_arena.hpp"

namespace tenon::cpu {

/// A matrix whose strips are packed, so that a few rows of activations need no unpacked copy.
template <PackedFormat F>
class PackedMatrix final : public TiledMatrix<typename F::Kernel> {
  using K = typename F::Kernel;
  using Tiled = TiledMatrix<K>;

  /// With few rows, a thread reads this many distant strips in turn, which keeps more misses in
  /// flight than one does.
  static constexpr uint32_t streams = 4;

 public:
  PackedMatrix(const tenon_weight_desc& desc, WeightArena& arena)
      : Tiled(desc),
        format_(desc),
        row_bytes_(desc.row_bytes),
        memory_(arena.allocate(format_.strip_bytes() * this->strips())) {}

  static plugin::WeightSize measure(const tenon_weight_desc& desc) {
    return {F(desc).strip_bytes() * divide_up(desc.rows, K::strip_rows), K::strip_rows};
  }
  static std::unique_ptr<Matrix> create(const tenon_weight_desc& desc, WeightArena& arena) {
    return std::make_unique<PackedMatrix>(desc, arena);
  }

  void write(uint32_t first_row, uint32_t row_count, const std::byte* rows) override {
    for (uint32_t first = 0; first < row_count; first += K::strip_rows) {
      const SourceRows source{rows + first * row_bytes_, row_bytes_, row_count - first};
      std::byte* strip = strip_at((first_row + first) / K::strip_rows);
      for (uint32_t block = 0; block < this->blocks(); ++block) format_.pack(source, block, strip);
    }
  }

  uint32_t piece_count(uint32_t input_rows) const override {
    if (input_rows > K::tile_rows) return Tiled::piece_count(input_rows);
    return divide_up(this->strips(), streams);
  }

  void multiply(uint32_t piece, const std::byte* prepared, const float* bias,
                const plugin::Rows& y) const override {
    if (y.count > K::tile_rows) return Tiled::multiply(piece, prepared, bias, y);
    const auto* inputs = reinterpret_cast<const typename K::Input*>(prepared);
    with_constant<K::tile_rows>(y.count,
                                [&](auto rows) { multiply_few<rows>(piece, inputs, bias, y); });
  }

 private:
  std::byte* strip_at(size_t strip) const { return memory_.get() + strip * format_.strip_bytes(); }

  void decode(uint32_t row, uint32_t block, float* out) const override {
    format_.decode(strip_at(row / K::strip_rows), block, row % K::strip_rows, out);
  }

  void unpack(uint32_t strip, uint32_t block, typename K::Unpacked& unpacked) const override {
    format_.unpack(strip_at(strip), block, unpacked);
  }

  template <int Rows>
  [[gnu::noinline]] void multiply_few(uint32_t piece, const typename K::Input* inputs,
                                      const float* bias, const plugin::Rows& y) const {
    const uint32_t spacing = piece_count(Rows);
    const uint32_t count = divide_up(this->strips() - piece, spacing);
    const std::byte* first = strip_at(piece);
    const size_t stride = spacing * format_.strip_bytes();
    alignas(cache_line) float sums[streams][Rows * K::strip_rows] = {};
    for (uint32_t block = 0; block < this->blocks(); ++block, inputs += Rows) {
#pragma GCC unroll 1
      for (uint32_t stream = 0; stream < count; ++stream) {
        format_.template accumulate<Rows>(first + stream * stride, block, inputs, sums[stream]);
      }
    }
    for (uint32_t stream = 0; stream < count; ++stream) {
      this->finish(sums[stream], piece + stream * spacing, 0, Rows, bias, y);
    }
  }

  F format_;
  size_t row_bytes_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace tenon::cpu
