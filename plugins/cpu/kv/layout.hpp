// What attention needs from a cache format: how one head of one page is stored and multiplied.
//
// Keys are stored as [dimension, token] and values as [token, dimension], so in both matmuls the
// lanes run over outputs.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "float_tile.hpp"
#include "page_pool.hpp"
#include "prefetch.hpp"

namespace tenon::cpu {

/// The positions [begin, end), of a sequence or of a page.
struct Range {
  uint32_t begin = 0;
  uint32_t end = 0;

  bool empty() const { return begin >= end; }
  uint32_t size() const { return empty() ? 0 : end - begin; }
  Range within(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  bool operator==(const Range&) const = default;
};

struct HeadBytes {
  size_t keys;
  size_t values;
};

/// Flash attention's KV block: the positions whose scores are held at once. It spans several pages.
inline constexpr uint32_t kv_block_tokens = 256;

inline constexpr int kv_tile_vectors = std::min<int>(isa::float_tile_vectors, page_tokens / lanes);
inline constexpr uint32_t kv_tile_columns = kv_tile_vectors * lanes;

template <class L>
concept KvLayout = requires(const L layout, std::byte* stored, float* floats, Range slots) {
  // The floats in a query and in a weighted sum: the head's, padded to whole tiles.
  { layout.width } -> std::convertible_to<size_t>;
  { layout.bytes() } -> std::same_as<HeadBytes>;

  // Stores a key and a value in a slot. Only one thread at a time may write to a page's head.
  layout.write(stored, stored, slots.begin, floats, floats);

  // Applies a quantized cache's Hadamard rotation to a query, or undoes it on a weighted sum.
  layout.change_basis(floats);

  // queries[Rows, width] and a page's keys -> scores[Rows, kv_block_tokens], for all of its slots.
  layout.template score<1>(floats, stored, floats, PrefetchPlan{});

  // Adds weights[Rows, kv_block_tokens] times the values in some slots to sums[Rows, width].
  layout.template sum<1>(floats, stored, slots, floats, PrefetchPlan{});
};

}  // namespace tenon::cpu
