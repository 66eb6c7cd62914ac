// Attention of several queries over one key head of one sequence.
//
// Positions are cut into fixed blocks. A query's softmax and weighted sum over one block depend on
// nothing else, and blocks are merged in ascending order. So its bits are the same whichever other
// queries it is computed with.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "float_tile.hpp"
#include "kv_pool.hpp"
#include "math.hpp"

namespace tenon::cpu {

/// The positions [begin, end).
struct Range {
  uint32_t begin = 0;
  uint32_t end = 0;

  bool empty() const { return begin >= end; }
  Range within(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  bool operator==(const Range&) const = default;
};

struct Query {
  Range visible;
  float* output = nullptr;  ///< [head_dim]. Holds the weighted sum so far, until the end.
  float largest = -std::numeric_limits<float>::infinity();  ///< Of the scores so far.
  float total = 0;                                          ///< Of the weights so far.
};

template <class Element>
class FlashAttention {
  static constexpr uint32_t block_tokens = 256;
  static constexpr int tile_rows = isa::float_tile_rows;
  static constexpr int tile_vectors = std::min<int>(isa::float_tile_vectors, page_tokens / lanes);
  static constexpr uint32_t tile_columns = tile_vectors * lanes;

 public:
  static size_t scratch_floats(const KvPool& pool) { return tile_rows * size_t{pool.value_stride}; }

  FlashAttention(const KvPool& pool, const uint32_t* pages, uint32_t head, float* scratch)
      : pool_(pool), pages_(pages), head_(head), sums_(scratch) {}

  /// `vectors` is [queries, head_dim], already scaled. Queries are in order of position.
  void run(std::span<Query> queries, const float* vectors) {
    for (const Query& query : queries) std::fill_n(query.output, pool_.head_dim, 0.0F);
    end_ = queries.back().visible.end;
    for (uint32_t first = queries.front().visible.begin / block_tokens * block_tokens; first < end_;
         first += block_tokens) {
      block_ = {first, first + block_tokens};
      for (size_t i = 0; i < queries.size(); i += tile_rows) {
        with_constant<tile_rows>(std::min<size_t>(tile_rows, queries.size() - i), [&](auto rows) {
          attend_block<rows>(&queries[i], vectors + i * pool_.head_dim);
        });
      }
    }
    for (const Query& query : queries) {
      for_each_vector(pool_.head_dim, [&](size_t at, auto size) {
        store(query.output + at, load(query.output + at, size) / query.total, size);
      });
    }
  }

 private:
  const Element* keys_at(uint32_t position) const {
    return pool_.keys<Element>(pages_[position / page_tokens], head_);
  }
  const Element* values_at(uint32_t position) const {
    return pool_.values<Element>(pages_[position / page_tokens], head_);
  }
  float* scores_at(int row, uint32_t position) {
    return scores_ + row * block_tokens + (position - block_.begin);
  }
  float* sums_of(int row) const { return sums_ + row * size_t{pool_.value_stride}; }

  template <int Rows>
  void attend_block(Query* queries, const float* vectors) {
    Range seen = Range{queries[0].visible.begin, queries[Rows - 1].visible.end}.within(block_);
    if (seen.empty()) return;
    seen.begin = seen.begin / page_tokens * page_tokens;

    for (uint32_t page = seen.begin; page < seen.end; page += page_tokens) {
      const uint32_t next = page + page_tokens;
      score<Rows>(vectors, page, next < seen.end ? keys_at(next) : values_at(seen.begin));
    }
    float largest[Rows];
    float totals[Rows];
    for (int row = 0; row < Rows; ++row) {
      weigh(row, queries[row].visible.within(block_), largest[row], totals[row]);
    }
    std::fill(sums_of(0), sums_of(Rows), 0.0F);
    for (uint32_t page = seen.begin; page < seen.end; page += page_tokens) {
      const uint32_t next = page + page_tokens;
      const Element* ahead = next < seen.end ? values_at(next) : keys_at(next < end_ ? next : page);
      sum_page<Rows>(queries, {page, next}, ahead);
    }
    for (int row = 0; row < Rows; ++row) {
      if (queries[row].visible.within(block_).empty()) continue;
      merge(queries[row], sums_of(row), largest[row], totals[row]);
    }
  }

  /// Scores a whole page. Slots that a query may not see can hold anything; weigh() replaces them.
  template <int Rows>
  [[gnu::noinline]] void score(const float* vectors, uint32_t page, const Element* ahead) {
    const size_t dim = pool_.head_dim;
    for (uint32_t slot = 0; slot < page_tokens; slot += tile_columns) {
      FloatTile<Rows, tile_vectors> tile;
      tile.accumulate(vectors, dim, keys_at(page) + slot, page_tokens, dim, ahead + slot * dim);
      tile.store_to(scores_at(0, page + slot), block_tokens);
    }
  }

  /// Turns a query's scores into weights, relative to the largest.
  void weigh(int row, Range visible, float& largest, float& total) {
    constexpr float hidden = -std::numeric_limits<float>::infinity();
    largest = hidden;
    total = 0;
    if (visible.empty()) return;
    float* begin = scores_at(row, visible.begin / virtual_lanes * virtual_lanes);
    float* end = scores_at(row, round_up<uint32_t>(visible.end, virtual_lanes));
    std::fill(begin, scores_at(row, visible.begin), hidden);
    std::fill(scores_at(row, visible.end), end, hidden);

    Floats best = splat(hidden);
    for (const float* at = begin; at < end; at += lanes) best = load(at) > best ? load(at) : best;
    for (int lane = 0; lane < lanes; ++lane) largest = std::max(largest, best[lane]);
    const Floats shift = splat(largest);
    for (float* at = begin; at < end; at += lanes) store(at, exp(load(at) - shift));
    total = sum_of(begin, end - begin);
  }

  /// A value that a query may not see is never read for it: it could be a NaN.
  template <int Rows>
  void sum_page(const Query* queries, Range page, const Element* ahead) {
    const Range first = queries[0].visible.within(page);
    if (first == queries[Rows - 1].visible.within(page)) return sum_values<Rows>(0, first, ahead);
    for (int row = 0; row < Rows; ++row)
      sum_values<1>(row, queries[row].visible.within(page), ahead);
  }

  template <int Rows>
  [[gnu::noinline]] void sum_values(int first_row, Range tokens, const Element* ahead) {
    if (tokens.empty()) return;
    const size_t stride = pool_.value_stride;
    const Element* values = values_at(tokens.begin) + tokens.begin % page_tokens * stride;
    for (size_t column = 0; column < stride; column += tile_columns) {
      FloatTile<Rows, tile_vectors> tile;
      tile.load_from(sums_of(first_row) + column, stride);
      tile.accumulate(scores_at(first_row, tokens.begin), block_tokens, values + column, stride,
                      tokens.end - tokens.begin, ahead + column * page_tokens);
      tile.store_to(sums_of(first_row) + column, stride);
    }
  }

  void merge(Query& query, const float* sums, float largest, float total) const {
    const float overall = std::max(query.largest, largest);
    const float earlier = exp(query.largest - overall);
    const float later = exp(largest - overall);
    query.largest = overall;
    query.total = std::fma(total, later, query.total * earlier);
    for_each_vector(pool_.head_dim, [&](size_t at, auto size) {
      const Floats kept = load(query.output + at, size) * earlier;
      store(query.output + at, fma(load(sums + at), splat(later), kept), size);
    });
  }

  const KvPool& pool_;
  const uint32_t* pages_;
  uint32_t head_;
  float* sums_;  ///< [tile_rows, value_stride], for the current block.
  uint32_t end_ = 0;
  Range block_;
  alignas(cache_line) float scores_[tile_rows * block_tokens];
};

}  // namespace tenon::cpu
