// What the two kernels for BF16 weights have in common: how the weights are packed and read.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "formats/bf16_block.hpp"
#include "formats/format.hpp"
#include "formats/int16_kernel.hpp"
#include "vector.hpp"

namespace tenon::cpu {

class Bf16Storage {
 protected:
  static constexpr uint32_t block_columns = FloatKernel::block_columns;
  static constexpr uint32_t block_pairs = block_columns / 2;
  static constexpr uint32_t strip_rows = FloatKernel::strip_rows;
  static constexpr int vectors = FloatKernel::vectors;

  /// Each lane holds the weights of two neighbouring columns.
  using Pairs = Words[block_pairs][vectors];

  /// Its header has each row's exponent for FixedPoint.
  using Block = Bf16Block<block_pairs * vectors, std::array<uint8_t, strip_rows>>;

 public:
  static constexpr size_t source_bytes = block_columns * sizeof(Bf16);

  explicit Bf16Storage(const tenon_weight_desc& desc) : columns_(desc.columns) {}

  static constexpr size_t stored_bytes() { return sizeof(Block); }
  size_t strip_bytes() const { return divide_up(columns_, block_columns) * sizeof(Block); }

  void pack(SourceRows rows, uint32_t block, std::byte* strip) const {
    Pairs pairs;
    transpose(rows, block, pairs);
    Block& packed = reinterpret_cast<Block*>(strip)[block];
    packed.pack(pairs[0], overflow_);
    for (int v = 0; v < vectors; ++v) {
      const Words exponents = exponents_of(pairs, v);
      for (int lane = 0; lane < lanes; ++lane)
        packed.header[v * lanes + lane] = static_cast<uint8_t>(exponents[lane]);
    }
  }

  void decode(const std::byte* strip, uint32_t block, uint32_t row, float* out) const {
    Bf16 line[block_columns];
    for (uint32_t k = 0; k < block_columns; ++k)
      line[k] = at(strip, block)[2 * (k / 2 * strip_rows + row) + k % 2];
    widen(line, out);
  }

  void decode_source(const std::byte* row, uint32_t block, float* out) const {
    Bf16 line[block_columns];
    copy_line(row, block, line);
    widen(line, out);
  }

 protected:
  static const Block& at(const std::byte* strip, uint32_t block) {
    return reinterpret_cast<const Block*>(strip)[block];
  }

  TENON_INLINE static Floats first_of(Words pair) { return std::bit_cast<Floats>(pair << 16); }
  TENON_INLINE static Floats second_of(Words pair) {
    return std::bit_cast<Floats>(pair & 0xffff0000);
  }

  /// Calls `body(pair, vector, first weights, second weights)` in ascending order of pairs.
  template <class Ahead, class Body>
  TENON_INLINE static void for_each_pair(const Block& block, const Ahead& ahead, const Body& body) {
    block.for_each_group(ahead, [&](size_t group, const std::array<Words, 4>& four) TENON_LAMBDA {
      TENON_UNROLL for (int i = 0; i < 4; ++i) {
        body(group * (4 / vectors) + i / vectors, i % vectors, first_of(four[i]),
             second_of(four[i]));
      }
    });
  }

  template <class Body>
  TENON_INLINE static void for_each_pair(const Pairs& pairs, const Body& body) {
    for (size_t pair = 0; pair < block_pairs; ++pair) {
      TENON_UNROLL for (int v = 0; v < vectors; ++v)
          body(pair, v, first_of(pairs[pair][v]), second_of(pairs[pair][v]));
    }
  }

  void transpose(SourceRows rows, uint32_t block, Pairs& pairs) const {
    const bool is_whole = rows.count >= strip_rows && (block + 1) * block_columns <= columns_;
    for (int v = 0; v < vectors; ++v) {
      alignas(cache_line) Bf16 padded[lanes][block_columns];
      const std::byte* lines = rows[v * lanes] + block * source_bytes;
      if (!is_whole) {
        for (int lane = 0; lane < lanes; ++lane)
          copy_line(rows[v * lanes + lane], block, padded[lane]);
        lines = reinterpret_cast<const std::byte*>(padded);
      }
      for (uint32_t pair = 0; pair < block_pairs; pair += 4) {
        Words columns[4];
        isa::load_columns(lines + pair * sizeof(uint32_t), is_whole ? rows.stride : source_bytes,
                          columns);
        TENON_UNROLL for (int i = 0; i < 4; ++i) pairs[pair + i][v] = columns[i];
      }
    }
  }

  TENON_INLINE static Words exponents_of(const Pairs& pairs, int v) {
    Floats sum{}, largest{};
    for (const auto& pair : pairs) {
      const Floats a = abs(first_of(pair[v])), b = abs(second_of(pair[v]));
      const Floats larger = a > b ? a : b;
      sum += a + b;
      largest = larger > largest ? larger : largest;
    }
    return FixedPoint::exponents_for(sum, largest);
  }

 private:
  TENON_INLINE static void widen(const Bf16* line, float* out) {
    for (size_t i = 0; i < block_columns; i += lanes) store(out + i, load(line + i));
  }

  TENON_INLINE void copy_line(const std::byte* row, uint32_t block, Bf16* line) const {
    copy_padded<source_bytes>(row, columns_ * sizeof(Bf16), block, line);
  }

  uint32_t columns_;
  mutable Block::Overflow overflow_;
};

}  // namespace tenon::cpu
