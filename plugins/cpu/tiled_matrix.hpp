// The tiling of a matrix product, written once for every encoding and instruction set.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "formats/format.hpp"
#include "matrix.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// A derived class holds the weights, and hands them over one block at a time.
template <BlockKernel K>
class TiledMatrix : public Matrix {
  /// A block is unpacked once for a batch of this many rows, whose sums stay in the first-level
  /// cache and whose inputs stay in the second or third.
  static constexpr uint32_t batch_rows = 128;

 public:
  explicit TiledMatrix(const tenon_weight_desc& desc)
      : rows_(desc.rows),
        columns_(desc.columns),
        strips_(divide_up(rows_, K::strip_rows)),
        blocks_(divide_up(columns_, K::block_columns)) {
    if (TENON_HAS_FIELD(tenon_weight_desc, &desc, column_order) && desc.column_order != nullptr) {
      order_.assign(desc.column_order, desc.column_order + columns_);
    }
  }

  void decode_row(uint32_t row, float* out) const final {
    for (uint32_t block = 0; block < blocks_; ++block) {
      float values[K::block_columns];
      decode(row, block, values);
      const size_t first = size_t{block} * K::block_columns;
      if (order_.empty()) {
        std::copy_n(values, columns_in(block), out + first);
      } else {
        for (uint32_t i = 0; i < columns_in(block); ++i) out[order_[first + i]] = values[i];
      }
    }
  }

  bool shares_inputs(const Matrix& other) const final {
    const auto* same = dynamic_cast<const TiledMatrix*>(&other);
    return same != nullptr && same->columns_ == columns_ && same->order_ == order_;
  }

  size_t prepared_bytes(uint32_t input_rows) const final {
    return round_up(sizeof(Input) * input_rows * blocks_, cache_line);
  }

  void prepare(const plugin::Rows& x, uint32_t row, std::byte* prepared) const final {
    const auto [start, stride] = place_of(row, x.count);
    Input* inputs = reinterpret_cast<Input*>(prepared) + start;
    for (uint32_t block = 0; block < blocks_; ++block) {
      const size_t first = size_t{block} * K::block_columns;
      const uint32_t count = columns_in(block);
      const float* values = x[row] + first;
      float gathered[K::block_columns];
      if (!order_.empty() || count < K::block_columns) {
        for (uint32_t i = 0; i < count; ++i) {
          gathered[i] = order_.empty() ? values[i] : x[row][order_[first + i]];
        }
        std::fill(gathered + count, gathered + K::block_columns, 0.0F);
        values = gathered;
      }
      inputs[block * stride].prepare(values);
    }
  }

  void copy_prepared(const std::byte* from, uint32_t from_rows, uint32_t from_row, std::byte* to,
                     uint32_t to_rows, uint32_t to_row) const final {
    const Place source = place_of(from_row, from_rows);
    const Place target = place_of(to_row, to_rows);
    for (uint32_t block = 0; block < blocks_; ++block) {
      reinterpret_cast<Input*>(to)[target.start + block * target.stride] =
          reinterpret_cast<const Input*>(from)[source.start + block * source.stride];
    }
  }

  uint32_t piece_count(uint32_t input_rows) const override {
    return divide_up(input_rows, batch_rows) * strips_;
  }

  void multiply(uint32_t piece, const std::byte* prepared, const float* bias,
                const plugin::Rows& y) const override {
    const uint32_t strip = piece % strips_;
    const uint32_t first = piece / strips_ * batch_rows;
    const uint32_t count = std::min(batch_rows, y.count - first);
    const uint32_t whole = count / K::tile_rows * K::tile_rows;
    const Input* inputs = reinterpret_cast<const Input*>(prepared) + size_t{first} * blocks_;

    alignas(cache_line) float sums[batch_rows * K::strip_rows];
    std::fill_n(sums, count * K::strip_rows, 0.0F);
    Unpacked unpacked;
    for (uint32_t block = 0; block < blocks_; ++block, inputs += count) {
      unpack(strip, block, unpacked);
      if (whole != 0) sweep<K::tile_rows>(unpacked, inputs, whole, sums);
      with_constant<K::tile_rows - 1>(count - whole, [&](auto rows) {
        sweep<rows>(unpacked, inputs + whole, rows, sums + whole * K::strip_rows);
      });
    }
    finish(sums, strip, first, count, bias, y);
  }

 protected:
  using Input = typename K::Input;
  using Unpacked = typename K::Unpacked;

  /// Both pad a short block.
  virtual void decode(uint32_t row, uint32_t block, float* out) const = 0;
  virtual void unpack(uint32_t strip, uint32_t block, Unpacked& unpacked) const = 0;

  uint32_t rows() const { return rows_; }
  uint32_t strips() const { return strips_; }
  uint32_t blocks() const { return blocks_; }

  /// Adds the bias to a strip's sums[count, strip_rows], and stores those that are not padding.
  [[gnu::noinline]] void finish(const float* sums, uint32_t strip, uint32_t first_row,
                                uint32_t count, const float* bias, const plugin::Rows& y) const {
    const uint32_t column = strip * K::strip_rows;
    for (uint32_t row = 0; row < count; ++row, sums += K::strip_rows) {
      float* out = y[first_row + row] + column;
      for_each_vector(std::min(K::strip_rows, rows_ - column), [&](size_t at, auto size) {
        const Floats sum = load(sums + at);
        store(out + at, bias != nullptr ? sum + load(bias + column + at, size) : sum, size);
      });
    }
  }

 private:
  /// Of a row's first input, and from each of its inputs to the next.
  struct Place {
    size_t start;
    size_t stride;
  };

  /// Inputs are ordered by batch, then block, then row: the order in which they are read.
  Place place_of(uint32_t row, uint32_t input_rows) const {
    const uint32_t first = row / batch_rows * batch_rows;
    return {size_t{first} * blocks_ + (row - first), std::min(batch_rows, input_rows - first)};
  }

  uint32_t columns_in(uint32_t block) const {
    return std::min(K::block_columns, columns_ - block * K::block_columns);
  }

  template <int Rows>
  [[gnu::noinline]] static void sweep(const Unpacked& weights, const Input* inputs, uint32_t count,
                                      float* sums) {
    for (size_t row = 0; row < count; row += Rows) {
      K::template accumulate<Rows>(weights, inputs + row, sums + row * K::strip_rows);
    }
  }

  uint32_t rows_;
  uint32_t columns_;
  uint32_t strips_;
  uint32_t blocks_;
  std::vector<uint32_t> order_;  ///< If not empty, the place in the matrix of each stored column.
};

}  // namespace tenon::cpu
