// The unquantized KV caches: kv_f32 and kv_f16.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kv/layout.hpp"

namespace tenon::cpu {

template <class Element>
class FloatLayout {
 public:
  explicit FloatLayout(size_t head_dim) : width(round_up(head_dim, page_tokens)), dim_(head_dim) {}

  HeadBytes bytes() const {
    return {dim_ * page_tokens * sizeof(Element), width * page_tokens * sizeof(Element)};
  }

  void write(std::byte* keys, std::byte* values, size_t slot, const float* key,
             const float* value) const {
    Element* column = reinterpret_cast<Element*>(keys) + slot;
    Element* row = reinterpret_cast<Element*>(values) + slot * width;
    for_each_vector(dim_, [&](size_t at, auto size) {
      store(row + at, load(value + at, size));
      Element rounded[lanes];
      store(rounded, load(key + at, size));
      for (size_t i = 0; i < size; ++i) column[(at + i) * page_tokens] = rounded[i];
    });
  }

  void change_basis(float* /*vector*/) const {}

  template <int Rows, class Ahead>
  [[gnu::noinline]] void score(const float* queries, const std::byte* keys, float* scores,
                               const Ahead& ahead) const {
    for (size_t slot = 0; slot < page_tokens; slot += kv_tile_columns) {
      FloatTile<Rows, kv_tile_vectors> tile;
      tile.accumulate(queries, width, elements(keys) + slot, page_tokens, dim_,
                      ahead.rest(slot * dim_ * sizeof(Element), slot * sizeof(Element)));
      tile.store_to(scores + slot, kv_block_tokens);
    }
  }

  /// A page's keys may be fewer than a full tile takes. Only prefill is short of loads.
  static constexpr int tile_pages = isa::float_tile_vectors / kv_tile_vectors;

  /// As score(), for `tile_pages` consecutive pages that are in the CPU cache.
  template <int Rows>
  [[gnu::noinline]] void score_pages(const float* queries, const std::byte* const* keys,
                                     float* scores) const {
    FloatTile<Rows, isa::float_tile_vectors> tile;
    tile.accumulate_from(queries, width, 1, dim_, [&](size_t k, int v) TENON_LAMBDA {
      return load(elements(keys[v / kv_tile_vectors]) + k * page_tokens +
                  v % kv_tile_vectors * lanes);
    });
    tile.store_to(scores, kv_block_tokens);
  }

  template <int Rows, class Ahead>
  [[gnu::noinline]] void sum(const float* weights, const std::byte* values, Range slots,
                             float* sums, const Ahead& ahead) const {
    // Wider tiles take fewer loads for each FMA. Only prefill is short of those.
    size_t column = 0;
    if constexpr (std::same_as<Ahead, NoPrefetch> && isa::float_tile_vectors > kv_tile_vectors) {
      constexpr size_t wide = isa::float_tile_vectors * lanes;
      for (; column + wide <= width; column += wide) {
        sum_tile<Rows, isa::float_tile_vectors>(weights, values, slots, column, sums, ahead);
      }
    }
    for (; column < width; column += kv_tile_columns) {
      sum_tile<Rows, kv_tile_vectors>(weights, values, slots, column, sums, ahead);
    }
  }

  const size_t width;

 private:
  template <int Rows, int Vectors, class Ahead>
  TENON_INLINE void sum_tile(const float* weights, const std::byte* values, Range slots,
                             size_t column, float* sums, const Ahead& ahead) const {
    const size_t stride = width;
    const size_t first = slots.begin * stride + column;
    FloatTile<Rows, Vectors> tile;
    tile.load_from(sums + column, stride);
    tile.accumulate(weights + slots.begin, kv_block_tokens, elements(values) + first, stride,
                    slots.end - slots.begin,
                    ahead.rest(column * page_tokens * sizeof(Element), first * sizeof(Element)));
    tile.store_to(sums + column, stride);
  }

  static const Element* elements(const std::byte* stored) {
    return reinterpret_cast<const Element*>(stored);
  }

  size_t dim_;
};

}  // namespace tenon::cpu
