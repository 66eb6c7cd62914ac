// FP8 (E4M3) on the f32 matmul kernel: each weight is widened and multiplied by its scale.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <tenon/plugin/half.hpp>

#include "formats/float_format.hpp"
#include "formats/group_layout.hpp"
#include "vector.hpp"

namespace tenon::cpu {

class Fp8Format {
 public:
  using Kernel = FloatKernel;
  static constexpr std::string_view encoding = TENON_ENCODING_FP8;

  explicit Fp8Format(const tenon_weight_desc& desc) : layout_(desc) {}

  static constexpr size_t stored_bytes() { return block_columns * strip_rows; }
  size_t strip_bytes() const { return layout_.strip_bytes(); }

  void pack(SourceRows rows, uint32_t block, std::byte* strip) const {
    layout_.pack_headers(rows, block, strip);
    std::byte* packed = strip + layout_.codes_offset(block);
    for (uint32_t row = 0; row < strip_rows; ++row) {
      std::byte line[block_columns];
      copy_padded<block_columns>(rows[row], layout_.source().code_bytes, block, line);
      for (uint32_t k = 0; k < block_columns; ++k) packed[k * strip_rows + row] = line[k];
    }
  }

  void decode(const std::byte* strip, uint32_t block, uint32_t row, float* out) const {
    const uint8_t* codes = codes_of(strip, block) + row;
    for (int part = 0; part < parts; ++part) {
      const float scale = layout_.scales(strip, block, part, row / lanes * lanes)[row % lanes];
      for (uint32_t k = part * part_columns; k < (part + 1) * part_columns; ++k) {
        out[k] = scale * plugin::e4m3_to_f32(codes[k * strip_rows]);
      }
    }
  }

  void unpack(const std::byte* strip, uint32_t block, Kernel::Unpacked& unpacked) const {
    for_each_vector_of(strip, block, NoPrefetch{}, [&](uint32_t k, int v, Floats weights) {
      store(unpacked.weights + k * strip_rows + v * lanes, weights);
    });
  }

  template <int Rows>
  TENON_INLINE void accumulate(const std::byte* strip, uint32_t block, const Kernel::Input* inputs,
                               float* sums, const PrefetchPlan& ahead) const {
    FloatTile<Rows, vectors> tile;
    for_each_vector_of(strip, block, ahead, [&](uint32_t k, int v, Floats weights) {
      TENON_UNROLL for (int r = 0; r < Rows; ++r) {
        tile.sums[r][v] = fma(splat(inputs[r].values[k]), weights, tile.sums[r][v]);
      }
    });
    Kernel::add_tile(tile, sums);
  }

 private:
  static constexpr uint32_t block_columns = Kernel::block_columns;
  static constexpr uint32_t strip_rows = Kernel::strip_rows;
  static constexpr int vectors = Kernel::vectors;
  static constexpr uint32_t part_columns = 32;
  static constexpr int parts = block_columns / part_columns;

  /// [column, row]
  const uint8_t* codes_of(const std::byte* strip, uint32_t block) const {
    return reinterpret_cast<const uint8_t*>(strip) + layout_.codes_offset(block);
  }

  /// Calls `body(column, vector, weights)` in ascending order of columns.
  template <class Ahead, class Body>
  TENON_INLINE void for_each_vector_of(const std::byte* strip, uint32_t block, const Ahead& ahead,
                                       const Body& body) const {
    const uint8_t* codes = codes_of(strip, block);
#pragma GCC unroll 1
    for (int part = 0; part < parts; ++part) {
      Floats scales[vectors];
      TENON_UNROLL for (int v = 0; v < vectors; ++v) {
        scales[v] = layout_.scales(strip, block, part, v * lanes) * isa::e4m3_unit;
      }
#pragma GCC unroll 2
      for (uint32_t i = 0; i < part_columns; ++i) {
        const uint32_t k = part * part_columns + i;
        ahead.template fetch<strip_rows>(codes, k);
        TENON_UNROLL for (int v = 0; v < vectors; v += 2) {
          const auto [first, second] = isa::load_e4m3(codes + k * strip_rows + v * lanes);
          body(k, v, first * scales[v]);
          body(k, v + 1, second * scales[v + 1]);
        }
      }
    }
  }

  GroupLayout<Kernel, parts, block_columns * strip_rows, false> layout_;
};

}  // namespace tenon::cpu
