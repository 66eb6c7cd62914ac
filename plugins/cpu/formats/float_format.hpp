// F32, F16 and BF16: weights are widened to f32, and nothing is rounded but the sums.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>
#include <type_traits>

#include <tenon/abi/backend.h>

#include "float_tile.hpp"
#include "vector.hpp"

namespace tenon::cpu {

template <class Element>
struct FloatFormat {
  static constexpr std::string_view encoding = std::is_same_v<Element, F16>    ? TENON_ENCODING_F16
                                               : std::is_same_v<Element, Bf16> ? TENON_ENCODING_BF16
                                                                               : TENON_ENCODING_F32;
  static constexpr const char* precision = TENON_PRECISION_F32;
  static constexpr uint32_t block_columns = 64;
  static constexpr uint32_t strip_rows = isa::float_tile_vectors * lanes;
  static constexpr uint32_t tile_rows = isa::float_tile_rows;
  static constexpr size_t source_bytes = block_columns * sizeof(Element);

  struct Packed {
    Element weights[block_columns * strip_rows];  // [column, row]

    void pack(uint32_t row, const std::byte* source, uint32_t columns) {
      for (uint32_t k = 0; k < columns; ++k) {
        std::memcpy(&weights[k * strip_rows + row], source + k * sizeof(Element), sizeof(Element));
      }
    }

    void decode(uint32_t row, float* out) const {
      Element line[block_columns];
      for (uint32_t k = 0; k < block_columns; ++k) line[k] = weights[k * strip_rows + row];
      for (uint32_t k = 0; k < block_columns; k += lanes) store(out + k, load(line + k));
    }
  };

  struct alignas(cache_line) Unpacked {
    float weights[block_columns * strip_rows];  // [column, row]

    void unpack(const Packed& packed) {
      for (size_t i = 0; i < std::size(weights); i += lanes) {
        store(weights + i, load(packed.weights + i));
      }
    }
  };

  struct Input {
    float values[block_columns];

    void prepare(const float* x, uint32_t columns) {
      std::fill(std::copy_n(x, columns, values), values + block_columns, 0.0F);
    }
  };

  template <int Rows, class Block>
  TENON_INLINE static void accumulate(const Block& block, const Input* inputs, float* sums,
                                      const void* ahead = nullptr) {
    FloatTile<Rows, isa::float_tile_vectors> tile;
    tile.accumulate(reinterpret_cast<const float*>(inputs), block_columns, block.weights,
                    strip_rows, block_columns, ahead);
    tile.for_each(strip_rows,
                  [&](Floats sum, size_t at) { store(sums + at, load(sums + at) + sum); });
  }
};

}  // namespace tenon::cpu
