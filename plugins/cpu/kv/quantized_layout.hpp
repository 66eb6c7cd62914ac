// The quantized KV caches: kv_q8 and kv_q4. Keys and values stay in the Hadamard basis: the query
// is rotated instead, and the weighted sum once at the end. Codes are widened to f32 for the
// matmuls, which therefore round nothing more.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kv/layout.hpp"
#include "kv/quantized_tiles.hpp"

namespace tenon::cpu {

/// The keys, and likewise the values, are one Tile for each block of dimensions.
template <class Tile>
class QuantizedLayout {
 public:
  explicit QuantizedLayout(size_t head_dim)
      : width(round_up(head_dim, kv_block_size)), dim_(head_dim) {}

  HeadBytes bytes() const { return {blocks() * sizeof(Tile), blocks() * sizeof(Tile)}; }

  void write(std::byte* keys, std::byte* values, size_t slot, const float* key,
             const float* value) const {
    for (size_t block = 0; block < blocks(); ++block) {
      const auto rotated = [&](const float* head) {
        return rotated_block(head, dim_, block * kv_block_size);
      };
      reinterpret_cast<Tile*>(keys)[block].write(slot, rotated(key), slot, page_tokens);
      reinterpret_cast<Tile*>(values)[block].write(slot, rotated(value), slot * kv_block_size, 1);
    }
  }

  void change_basis(float* vector) const {
    for (size_t first = 0; first < width; first += kv_block_size) {
      rotate_block(vector + first, 1.0F / kv_block_size, vector + first);
    }
  }

  template <int Rows, class Ahead>
  [[gnu::noinline]] void score(const float* queries, const std::byte* keys, float* scores,
                               const Ahead& ahead) const {
    const size_t stride = width;
    alignas(cache_line) int8_t buffer[tile_codes];
    for (size_t first = 0; first < stride; first += kv_block_size) {
      const Tile& stored = tile_at(keys, first, ahead);
      const int8_t* codes = stored.read(buffer);
      for (size_t slot = 0; slot < page_tokens; slot += kv_tile_columns) {
        FloatTile<Rows, kv_tile_vectors> tile;
        tile.accumulate(queries + first, stride, codes + slot, page_tokens, kv_block_size);
        tile.for_each(kv_block_tokens, [&](Floats sum, size_t at) {
          const Floats earlier = first == 0 ? Floats{} : load(scores + slot + at);
          store(scores + slot + at,
                fma(sum, load(stored.scales + slot + at % kv_block_tokens), earlier));
        });
      }
    }
  }

  template <int Rows, class Ahead>
  [[gnu::noinline]] void sum(const float* weights, const std::byte* values, Range slots,
                             float* sums, const Ahead& ahead) const {
    const size_t stride = width;
    alignas(cache_line) int8_t buffer[tile_codes];
    for (size_t first = 0; first < stride; first += kv_block_size) {
      const Tile& stored = tile_at(values, first, ahead);
      const int8_t* codes = stored.read(buffer);
      alignas(cache_line) float scaled[Rows * page_tokens];
      for (size_t slot = 0; slot < page_tokens; slot += lanes) {
        for (size_t row = 0; row < Rows; ++row) {
          store(scaled + row * page_tokens + slot,
                load(weights + row * kv_block_tokens + slot) * load(stored.scales + slot));
        }
      }
      for (size_t column = 0; column < kv_block_size; column += kv_tile_columns) {
        FloatTile<Rows, kv_tile_vectors> tile;
        tile.load_from(sums + first + column, stride);
        tile.accumulate(scaled + slots.begin, page_tokens,
                        codes + slots.begin * kv_block_size + column, kv_block_size,
                        slots.end - slots.begin);
        tile.store_to(sums + first + column, stride);
      }
    }
  }

  const size_t width;

 private:
  size_t blocks() const { return width / kv_block_size; }

  /// The tile that begins at a dimension.
  template <class Ahead>
  TENON_INLINE static const Tile& tile_at(const std::byte* stored, size_t first,
                                          const Ahead& ahead) {
    ahead.template fetch<sizeof(Tile)>(stored, first / kv_block_size);
    return reinterpret_cast<const Tile*>(stored)[first / kv_block_size];
  }

  size_t dim_;
};

}  // namespace tenon::cpu
