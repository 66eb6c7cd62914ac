// The products of queries and a block of latent entries, for latent attention and the indexer.
//
// Many query heads share each entry (MQA), so the lanes run over heads. That leaves the entries in
// any order, as a selection gives them. Each score is one chain of FMAs, whatever is beside it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "float_tile.hpp"
#include "math.hpp"

namespace tenon::cpu {

inline constexpr size_t latent_block_entries = 64;

/// The heads that are scored together.
inline constexpr size_t tile_heads = virtual_lanes;
inline constexpr int tile_head_vectors = tile_heads / lanes;

/// The floats between the entries of a decoded block. Whole tiles of values lie within it, and it
/// is no multiple of 4 KiB, which would put all entries in one set of the cache.
inline size_t decoded_stride(size_t head_dim) {
  return round_up<size_t>(head_dim, isa::float_tile_vectors * lanes) + virtual_lanes;
}

/// queries[heads, dim] -> tiles[head tile, dim, tile_heads], scaled, and padded with zeros.
inline void transpose_queries(const float* queries, size_t heads, size_t dim, float scale,
                              float* tiles) {
  for (size_t head = 0; head < round_up(heads, tile_heads); ++head) {
    float* column = tiles + head / tile_heads * dim * tile_heads + head % tile_heads;
    for (size_t i = 0; i < dim; ++i)
      column[i * tile_heads] = head < heads ? queries[head * dim + i] * scale : 0;
  }
}

/// keys[count, stride] and one tile of queries -> scores[count, tile_heads]. It rounds `count` up,
/// within the block, and those scores may be anything.
[[gnu::noinline]] inline void score_entries(const float* keys, size_t count, size_t stride,
                                            const float* queries, size_t dim, float* scores) {
  constexpr int rows = 8 / tile_head_vectors;
  for (size_t first = 0; first < count; first += rows) {
    FloatTile<rows, tile_head_vectors> tile;
    tile.accumulate(keys + first * stride, stride, queries, tile_heads, dim);
    tile.store_to(scores + first * tile_heads, tile_heads);
  }
}

}  // namespace tenon::cpu
