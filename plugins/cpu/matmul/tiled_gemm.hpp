// The GEMM: a cache-blocked matmul for many rows, written once for every encoding and instruction
// set. Each block of weights is unpacked into L1 once, and multiplied by a whole batch of rows.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "formats/format.hpp"
#include "matmul/matrix.hpp"
#include "matmul/strips.hpp"
#include "vector.hpp"

namespace tenon::cpu {

/// A derived class defines how a strip stores its weights, and unpacks them one block at a time.
template <BlockKernel K>
class TiledMatrix : public Matrix {
 public:
  /// `memory` is an arena, an address to borrow, or another matrix's strips to share.
  template <class Memory>
  TiledMatrix(const tenon_weight_desc& desc, const Options& options, size_t strip_bytes,
              Memory& memory)
      : batch_rows_(K::batch_rows(options)),
        rows_(desc.rows),
        columns_(desc.columns),
        blocks_(divide_up(columns_, K::block_columns)),
        strips_(divide_up(rows_, K::strip_rows), strip_bytes, memory) {
    if (desc.column_order != nullptr) {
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
    const auto [start, stride] = index_of(row, x.count);
    Input* inputs = reinterpret_cast<Input*>(prepared) + start;
    if (order_.empty()) {
      take_blocks(x[row], columns_, inputs, stride);
    } else {
      take_permuted(x[row], inputs, stride);
    }
    for (uint32_t block = 0; block < blocks_; ++block) inputs[block * stride].complete();
  }

  void copy_prepared(const std::byte* from, uint32_t from_rows, uint32_t from_row, std::byte* to,
                     uint32_t to_rows, uint32_t to_row) const final {
    const InputIndex source = index_of(from_row, from_rows);
    const InputIndex target = index_of(to_row, to_rows);
    for (uint32_t block = 0; block < blocks_; ++block) {
      reinterpret_cast<Input*>(to)[target.start + block * target.stride] =
          reinterpret_cast<const Input*>(from)[source.start + block * source.stride];
    }
  }

  uint32_t piece_count(uint32_t numa_node, uint32_t input_rows) const override {
    return divide_up(input_rows, batch_rows_) * strips_.count_on(numa_node);
  }

  void multiply(const Matmul& matmul, uint32_t numa_node, uint32_t piece) const override {
    const Strips::Run& run = strips_.on(numa_node);
    const uint32_t strip = run.first + piece % run.count;
    const uint32_t first = piece / run.count * batch_rows_;
    const uint32_t count = std::min(batch_rows_, matmul.y.count - first);
    const Input* inputs = reinterpret_cast<const Input*>(matmul.prepared) + size_t{first} * blocks_;
    const std::byte* weights = strips_[strip];
    const uint32_t rows_left = rows_ - strip * K::strip_rows;

    alignas(cache_line) float sums[max_batch_rows * K::strip_rows];
    std::fill_n(sums, count * K::strip_rows, 0.0F);
    Unpacked unpacked;
    const size_t block_bytes = strips_.strip_bytes() / blocks_;
    NextBlock next_block{.strip = weights,
                         .tile_bytes = divide_up(block_bytes, divide_up(count, K::tile_rows))};
    const size_t distance = prefetch_distance();
    if constexpr (requires { K::wide_rows; }) {
      if (count >= K::wide_rows) {
        typename K::Wide wide;
        const uint32_t whole = count / K::wide_rows * K::wide_rows;
        next_block.tile_bytes = divide_up(block_bytes, count / K::wide_rows);
        for (uint32_t block = 0; block < blocks_; ++block, inputs += count) {
          unpack(weights, rows_left, block, unpacked);
          wide.take(unpacked);
          next_block.offset = distance + block * block_bytes;
          for (uint32_t row = 0; row < whole; row += K::wide_rows) {
            next_block.fetch_share();
            wide.accumulate(inputs + row, sums + row * K::strip_rows);
          }
          NextBlock none{weights, 0};
          accumulate(unpacked, inputs + whole, count - whole, sums + whole * K::strip_rows, none);
        }
        return finish(sums, strip, first, count, matmul);
      }
    }
    for (uint32_t block = 0; block < blocks_; ++block, inputs += count) {
      unpack(weights, rows_left, block, unpacked);
      next_block.offset = distance + block * block_bytes;
      if (block + 1 < blocks_) {
        accumulate(unpacked, inputs, count, sums, next_block);
        continue;
      }
      // A tile is stored as soon as it is done, so that its cache misses overlap the next one.
      for (uint32_t row = 0; row < count; row += K::tile_rows) {
        const uint32_t rows = std::min(K::tile_rows, count - row);
        prefetch_outputs(strip, first + row, rows, matmul);
        accumulate(unpacked, inputs + row, rows, sums + row * K::strip_rows, next_block);
        finish(sums + row * K::strip_rows, strip, first + row, rows, matmul);
      }
    }
  }

 protected:
  using Input = typename K::Input;
  using Unpacked = typename K::Unpacked;

  /// decode() and unpack() pad a short last block. `rows_left` counts from the strip's first row.
  virtual void decode(uint32_t row, uint32_t block, float* out) const = 0;
  virtual void unpack(const std::byte* strip, uint32_t rows_left, uint32_t block,
                      Unpacked& unpacked) const = 0;

  /// In bytes, from the part of a strip that is being used to the part that is being fetched.
  virtual size_t prefetch_distance() const = 0;

  const Strips& strips() const { return strips_; }
  uint32_t blocks() const { return blocks_; }

  static void prefetch_outputs(uint32_t strip, uint32_t first_row, uint32_t count,
                               const Matmul& matmul) {
    for (uint32_t row = first_row; row < first_row + count; ++row)
      prefetch_floats(matmul.y[row] + strip * K::strip_rows, K::strip_rows);
  }

  /// Adds the bias to a strip's sums[count, strip_rows], and stores those that are not padding.
  [[gnu::noinline]] void finish(const float* sums, uint32_t strip, uint32_t first_row,
                                uint32_t count, const Matmul& matmul) const {
    const float* bias = matmul.bias;
    const uint32_t column = strip * K::strip_rows;
    for (uint32_t row = 0; row < count; ++row, sums += K::strip_rows) {
      float* out = matmul.y[first_row + row] + column;
      for_each_vector(std::min(K::strip_rows, rows_ - column), [&](size_t at, auto size) {
        const Floats sum = load(sums + at);
        store(out + at, bias != nullptr ? sum + load(bias + column + at, size) : sum, size);
      });
    }
  }

 private:
  /// The index of a row's first prepared block, and the stride from each of its blocks to the next.
  struct InputIndex {
    size_t start;
    size_t stride;
  };

  /// Prefetches the next block of weights, a part for each tile: a core that asks for a whole block
  /// at once stalls until most of it has arrived.
  struct NextBlock {
    const std::byte* strip;
    size_t tile_bytes;
    size_t offset = 0;

    TENON_INLINE void fetch_share() {
      for (size_t at = 0; at < tile_bytes; at += cache_line) {
        prefetch<cache_line, CacheLevel::second>(strip, offset + at);
      }
      offset += tile_bytes;
    }
  };

  /// Inputs are ordered by batch, then block, then row: the order in which they are read.
  InputIndex index_of(uint32_t row, uint32_t input_rows) const {
    const uint32_t first = row / batch_rows_ * batch_rows_;
    return {size_t{first} * blocks_ + (row - first), std::min(batch_rows_, input_rows - first)};
  }

  /// Pads a short last block with zeros.
  static void take_blocks(const float* values, uint32_t count, Input* inputs, size_t stride) {
    for (; count >= K::block_columns; count -= K::block_columns) {
      inputs->take(values);
      inputs += stride;
      values += K::block_columns;
    }
    if (count == 0) return;
    float padded[K::block_columns] = {};
    std::copy_n(values, count, padded);
    inputs->take(padded);
  }

  /// Applies the act-order permutation. It gathers many blocks at a time, since a vector load from
  /// recent scalar stores stalls on store forwarding.
  void take_permuted(const float* row, Input* inputs, size_t stride) const {
    constexpr uint32_t span = 1024;
    static_assert(span % K::block_columns == 0);
    // The permutation would defeat the hardware prefetcher.
    prefetch_floats(row, columns_);
    for (uint32_t first = 0; first < columns_; first += span) {
      alignas(cache_line) float gathered[span];
      const uint32_t count = std::min(span, columns_ - first);
      const uint32_t* order = &order_[first];
      TENON_UNROLL for (uint32_t i = 0; i < count; ++i) gathered[i] = row[order[i]];
      take_blocks(gathered, count, inputs + first / K::block_columns * stride, stride);
    }
  }

  uint32_t columns_in(uint32_t block) const {
    return std::min(K::block_columns, columns_ - block * K::block_columns);
  }

  static void accumulate(const Unpacked& weights, const Input* inputs, uint32_t count, float* sums,
                         NextBlock& next_block) {
    const uint32_t whole = count / K::tile_rows * K::tile_rows;
    if (whole != 0) gemm_tiles<K::tile_rows>(weights, inputs, whole, sums, next_block);
    with_constant<K::tile_rows - 1>(count - whole, [&](auto rows) {
      gemm_tiles<rows>(weights, inputs + whole, rows, sums + whole * K::strip_rows, next_block);
    });
  }

  template <int Rows>
  [[gnu::noinline]] static void gemm_tiles(const Unpacked& weights, const Input* inputs,
                                           uint32_t count, float* sums, NextBlock& next_block) {
    for (size_t row = 0; row < count; row += Rows) {
      next_block.fetch_share();
      K::template accumulate<Rows>(weights, inputs + row, sums + row * K::strip_rows);
    }
  }

  /// A block is unpacked once for this many rows, whose inputs stay in L2 or L3.
  uint32_t batch_rows_;
  uint32_t rows_;
  uint32_t columns_;
  uint32_t blocks_;
  Strips strips_;
  std::vector<uint32_t> order_;  ///< If not empty, the place in the matrix of each stored column.
};

}  // namespace tenon::cpu
