// The tiling of a matrix product, written once for every format and instruction set.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <tenon/plugin/host_memory.hpp>

#include "formats/format.hpp"
#include "matrix.hpp"
#include "vector.hpp"

namespace tenon::cpu {

template <Format F>
class PackedMatrix final : public Matrix {
  using Packed = typename F::Packed;
  using Input = typename F::Input;

  /// With few rows, memory sets the pace. A thread reads this many distant strips in turn, which
  /// keeps more misses in flight than one does, and asks for each this far ahead.
  static constexpr uint32_t streams = 4;
  static constexpr size_t prefetch_distance = 2304;

  /// With many rows, arithmetic does. A block is unpacked once for a batch of this many, whose sums
  /// stay in the first-level cache and whose inputs stay in the second or third.
  static constexpr uint32_t batch_rows = 128;

 public:
  PackedMatrix(const MatrixFormat& format, const tenon_weight_desc& desc)
      : format_(format),
        rows_(desc.rows),
        columns_(desc.columns),
        row_bytes_(desc.row_bytes),
        strips_(divide_up(rows_, F::strip_rows)),
        blocks_(divide_up(columns_, F::block_columns)),
        memory_(measure(desc).bytes, plugin::HostMemory::Pages::huge) {}

  static plugin::WeightSize measure(const tenon_weight_desc& desc) {
    return {sizeof(Packed) * divide_up(desc.rows, F::strip_rows) *
                divide_up(desc.columns, F::block_columns),
            F::strip_rows};
  }

  const MatrixFormat& format() const override { return format_; }

  void write(uint32_t first_row, uint32_t row_count, const std::byte* rows) override {
    for (uint32_t first = 0; first < row_count; first += F::strip_rows) {
      Packed* packed = strip((first_row + first) / F::strip_rows);
      const uint32_t count = std::min(F::strip_rows, row_count - first);
      for (uint32_t block = 0; block < blocks_; ++block) {
        const std::byte* source = rows + first * row_bytes_ + block * F::source_bytes;
        for (uint32_t row = 0; row < count; ++row) {
          packed[block].pack(row, source + row * row_bytes_, columns_in(block));
        }
      }
    }
  }

  void decode_row(uint32_t row, float* out) const override {
    for (uint32_t block = 0; block < blocks_; ++block) {
      float values[F::block_columns];
      strip(row / F::strip_rows)[block].decode(row % F::strip_rows, values);
      std::copy_n(values, columns_in(block), out + size_t{block} * F::block_columns);
    }
  }

  size_t prepared_bytes(uint32_t input_rows) const override {
    return round_up(sizeof(Input) * input_rows * blocks_, cache_line);
  }

  /// Inputs are ordered by batch, then block, then row: the order in which they are read.
  void prepare(const plugin::Rows& x, uint32_t row, std::byte* prepared) const override {
    const uint32_t first = row / batch_rows * batch_rows;
    const size_t count = std::min(batch_rows, x.count - first);
    Input* inputs = reinterpret_cast<Input*>(prepared) + size_t{first} * blocks_ + (row - first);
    for (uint32_t block = 0; block < blocks_; ++block) {
      inputs[block * count].prepare(x[row] + size_t{block} * F::block_columns, columns_in(block));
    }
  }

  uint32_t piece_count(uint32_t input_rows) const override {
    if (input_rows <= F::tile_rows) return divide_up(strips_, streams);
    return divide_up(input_rows, batch_rows) * strips_;
  }

  void multiply(uint32_t piece, const std::byte* prepared, const float* bias,
                const plugin::Rows& y) const override {
    const auto* inputs = reinterpret_cast<const Input*>(prepared);
    if (y.count > F::tile_rows) return multiply_many(piece, inputs, bias, y);
    with_constant<F::tile_rows>(y.count,
                                [&](auto rows) { multiply_few<rows>(piece, inputs, bias, y); });
  }

 private:
  Packed* strip(size_t index) const {
    return reinterpret_cast<Packed*>(memory_.data()) + index * blocks_;
  }

  uint32_t columns_in(uint32_t block) const {
    return std::min(F::block_columns, columns_ - block * F::block_columns);
  }

  template <int Rows>
  [[gnu::noinline]] void multiply_few(uint32_t piece, const Input* inputs, const float* bias,
                                      const plugin::Rows& y) const {
    const uint32_t spacing = piece_count(Rows);
    const uint32_t count = divide_up(strips_ - piece, spacing);
    alignas(cache_line) float sums[streams][Rows * F::strip_rows] = {};
    for (uint32_t block = 0; block < blocks_; ++block) {
#pragma GCC unroll 1
      for (uint32_t stream = 0; stream < count; ++stream) {
        const Packed& weights = strip(piece + stream * spacing)[block];
        F::template accumulate<Rows>(weights, inputs + block * Rows, sums[stream],
                                     reinterpret_cast<const char*>(&weights) + prefetch_distance);
      }
    }
    for (uint32_t stream = 0; stream < count; ++stream) {
      finish(sums[stream], piece + stream * spacing, 0, Rows, bias, y);
    }
  }

  void multiply_many(uint32_t piece, const Input* inputs, const float* bias,
                     const plugin::Rows& y) const {
    const uint32_t first = piece / strips_ * batch_rows;
    const uint32_t count = std::min(batch_rows, y.count - first);
    const Packed* weights = strip(piece % strips_);
    inputs += size_t{first} * blocks_;

    alignas(cache_line) float sums[batch_rows * F::strip_rows];
    std::fill_n(sums, count * F::strip_rows, 0.0F);
    typename F::Unpacked unpacked;
    for (uint32_t block = 0; block < blocks_; ++block, inputs += count) {
      unpacked.unpack(weights[block]);
      prefetch<sizeof(Packed)>(weights + block, std::max(sizeof(Packed), prefetch_distance));
      const uint32_t whole = count / F::tile_rows * F::tile_rows;
      sweep<F::tile_rows>(unpacked, inputs, whole, sums);
      with_constant<F::tile_rows - 1>(count - whole, [&](auto rows) {
        sweep<rows>(unpacked, inputs + whole, rows, sums + whole * F::strip_rows);
      });
    }
    finish(sums, piece % strips_, first, count, bias, y);
  }

  template <int Rows>
  [[gnu::noinline]] static void sweep(const typename F::Unpacked& weights, const Input* inputs,
                                      uint32_t count, float* sums) {
    for (size_t row = 0; row < count; row += Rows) {
      F::template accumulate<Rows>(weights, inputs + row, sums + row * F::strip_rows);
    }
  }

  /// Adds the bias to a strip's sums[count, strip_rows], and stores those that are not padding.
  void finish(const float* sums, uint32_t strip_index, uint32_t first_row, uint32_t count,
              const float* bias, const plugin::Rows& y) const {
    const uint32_t column = strip_index * F::strip_rows;
    for (uint32_t row = 0; row < count; ++row, sums += F::strip_rows) {
      float* out = y[first_row + row] + column;
      for_each_vector(std::min(F::strip_rows, rows_ - column), [&](size_t at, auto size) {
        const Floats sum = load(sums + at);
        store(out + at, bias != nullptr ? sum + load(bias + column + at, size) : sum, size);
      });
    }
  }

  const MatrixFormat& format_;
  uint32_t rows_;
  uint32_t columns_;
  size_t row_bytes_;
  uint32_t strips_;
  uint32_t blocks_;
  plugin::HostMemory memory_;  ///< Packed[strips_, blocks_]. What no row fills stays zero.
};

}  // namespace tenon::cpu
