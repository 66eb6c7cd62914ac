// The f32 matmul kernel, for F32 and F16: weights are widened to f32, and only the sums
// round.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>
#include <type_traits>

#include <tenon/abi/backend.h>

#include "float_tile.hpp"
#include "formats/format.hpp"
#include "vector.hpp"

namespace tenon::cpu {

struct FloatKernel {
  static constexpr int vectors = isa::float_tile_vectors;
  static constexpr const char* precision = TENON_PRECISION_F32;
  static constexpr uint32_t block_columns = 64;
  static constexpr uint32_t strip_rows = vectors * lanes;
  static constexpr uint32_t tile_rows = isa::float_tile_rows;

  /// The sums of a batch stay in L1, unless the strips are wide. Then they may as well be more.
  static constexpr bool is_wide = strip_rows >= 64;
  static uint32_t batch_rows(const Options& /*options*/) { return is_wide ? max_batch_rows : 128; }

  struct Input {
    float values[block_columns];

    void take(const float* x) {
      TENON_UNROLL for (size_t at = 0; at < block_columns; at += lanes)
          store(values + at, load(x + at));
    }
    void complete() {}
  };

  struct alignas(cache_line) Unpacked {
    float weights[block_columns * strip_rows];  // [column, row]
  };

  /// Spreads the prefetches over a tile's columns, since a long burst of them stalls the FMAs.
  template <int Rows>
  struct NextInputs {
    const Input* inputs;

    template <size_t Bytes>
    TENON_INLINE void fetch(const void* /*weights*/, size_t column) const {
      if (column % 2 == 0)
        prefetch<cache_line>(inputs, Rows * (sizeof(Input) + column * sizeof(float)));
    }
  };

  template <int Rows>
  TENON_INLINE static void accumulate(const Unpacked& block, const Input* inputs, float* sums) {
    if constexpr (is_wide) {
      multiply<Rows>(block.weights, inputs, sums, NextInputs<Rows>{inputs});
    } else {
      prefetch<Rows * sizeof(Input)>(inputs, Rows * sizeof(Input));
      multiply<Rows>(block.weights, inputs, sums, NoPrefetch{});
    }
  }

  template <int Rows, class Element, class Ahead>
  TENON_INLINE static void multiply(const Element* weights, const Input* inputs, float* sums,
                                    const Ahead& ahead, size_t columns = block_columns) {
    FloatTile<Rows, vectors> tile;
    tile.accumulate(reinterpret_cast<const float*>(inputs), block_columns, weights, strip_rows,
                    columns, ahead);
    add_tile(tile, sums);
  }

  template <int Rows>
  TENON_INLINE static void add_tile(FloatTile<Rows, vectors>& tile, float* sums) {
    tile.for_each(strip_rows,
                  [&](Floats sum, size_t at) { store(sums + at, load(sums + at) + sum); });
  }
};

template <class Element>
class FloatFormat {
  static constexpr uint32_t block_columns = FloatKernel::block_columns;
  static constexpr uint32_t strip_rows = FloatKernel::strip_rows;
  static constexpr size_t block_size = block_columns * strip_rows;  // [column, row]

 public:
  using Kernel = FloatKernel;
  static constexpr std::string_view encoding =
      std::is_same_v<Element, F16> ? TENON_ENCODING_F16 : TENON_ENCODING_F32;
  static constexpr size_t source_bytes = block_columns * sizeof(Element);

  explicit FloatFormat(const tenon_weight_desc& desc)
      : columns_(desc.columns), stored_columns_(std::min(columns_, block_columns)) {}

  static constexpr size_t stored_bytes() { return block_size * sizeof(Element); }
  size_t strip_bytes() const {
    return divide_up(columns_, block_columns) * sizeof(Element) * strip_rows * stored_columns_;
  }

  void pack(SourceRows rows, uint32_t block, std::byte* strip) const {
    Element* packed = reinterpret_cast<Element*>(strip) + block * block_size;
    for (uint32_t row = 0; row < strip_rows; ++row) {
      Element line[block_columns];
      copy_line(rows[row], block, line);
      for (uint32_t k = 0; k < stored_columns_; ++k) packed[k * strip_rows + row] = line[k];
    }
  }

  void decode(const std::byte* strip, uint32_t block, uint32_t row, float* out) const {
    Element line[block_columns] = {};
    for (uint32_t k = 0; k < stored_columns_; ++k) line[k] = at(strip, block)[k * strip_rows + row];
    widen(line, block_columns, out);
  }

  void unpack(const std::byte* strip, uint32_t block, Kernel::Unpacked& unpacked) const {
    const size_t stored = size_t{stored_columns_} * strip_rows;
    widen(at(strip, block), stored, unpacked.weights);
    std::fill(unpacked.weights + stored, unpacked.weights + block_size, 0.0F);
  }

  template <int Rows>
  TENON_INLINE void accumulate(const std::byte* strip, uint32_t block, const Kernel::Input* inputs,
                               float* sums, const PrefetchPlan& ahead) const {
    Kernel::multiply<Rows>(at(strip, block), inputs, sums, ahead, stored_columns_);
  }

  TENON_INLINE void decode_source(const std::byte* row, uint32_t block, float* out) const {
    Element line[block_columns];
    copy_line(row, block, line);
    widen(line, block_columns, out);
  }

  void unpack_source(SourceRows rows, uint32_t block, Kernel::Unpacked& unpacked) const {
    for (uint32_t first = 0; first < strip_rows; first += lanes) {
      alignas(cache_line) float lines[lanes][block_columns];
      for (int lane = 0; lane < lanes; ++lane)
        decode_source(rows[first + lane], block, lines[lane]);
      for (uint32_t k = 0; k < block_columns; k += 4) {
        Words columns[4];
        isa::load_columns(&lines[0][k], sizeof lines[0], columns);
        TENON_UNROLL for (int i = 0; i < 4; ++i) {
          store(unpacked.weights + (k + i) * strip_rows + first, std::bit_cast<Floats>(columns[i]));
        }
      }
    }
  }

 private:
  static const Element* at(const std::byte* strip, uint32_t block) {
    return reinterpret_cast<const Element*>(strip) + block * block_size;
  }

  TENON_INLINE static void widen(const Element* from, size_t count, float* to) {
    for (size_t i = 0; i < count; i += lanes) store(to + i, load(from + i));
  }

  TENON_INLINE void copy_line(const std::byte* row, uint32_t block, Element* line) const {
    copy_padded<source_bytes>(row, columns_ * sizeof(Element), block, line);
  }

  uint32_t columns_;
  uint32_t stored_columns_;  ///< Of a block. A matrix that is narrower than one is not padded.
};

}  // namespace tenon::cpu
