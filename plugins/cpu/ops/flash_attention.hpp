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

#include "kv/kv_pool.hpp"
#include "math.hpp"

namespace tenon::cpu {

struct Query {
  Range visible;
  float largest = -std::numeric_limits<float>::infinity();  ///< Of the scores so far.
  float total = 0;                                          ///< Of the weights so far.
};

template <KvLayout Layout>
class FlashAttention {
  static constexpr int tile_rows = isa::float_tile_rows;

 public:
  static size_t scratch_floats(const Layout& layout) { return tile_rows * layout.width; }

  FlashAttention(const Layout& layout, const KvPool& pool, const uint32_t* pages, uint32_t head,
                 float soft_cap, float* scratch)
      : layout_(layout),
        pool_(pool),
        pages_(pages),
        head_(head),
        soft_cap_(soft_cap),
        sums_(scratch) {}

  /// Merges what each query sees into its row of `results`, the weighted sums so far. That and
  /// `vectors`, which is already scaled, are [queries, width]. Neither end of the queries' ranges
  /// may fall from one to the next, and only the pages between the outermost ends are touched.
  void run(std::span<Query> queries, const float* vectors, float* results) {
    end_ = queries.back().visible.end;
    for (uint32_t first = queries.front().visible.begin / block_tokens * block_tokens; first < end_;
         first += block_tokens) {
      block_ = {first, first + block_tokens};
      for (size_t i = 0; i < queries.size(); i += tile_rows) {
        with_constant<tile_rows>(std::min<size_t>(tile_rows, queries.size() - i), [&](auto rows) {
          attend_block<rows>(&queries[i], vectors + i * layout_.width, results + i * layout_.width);
        });
      }
    }
  }

 private:
  const std::byte* keys_at(uint32_t position) const {
    return pool_.keys(pages_[position / page_tokens], head_);
  }
  const std::byte* values_at(uint32_t position) const {
    return pool_.values(pages_[position / page_tokens], head_);
  }
  float* scores_at(int row, uint32_t position) {
    return scores_ + row * block_tokens + (position - block_.begin);
  }
  float* sums_of(int row) const { return sums_ + row * layout_.width; }

  template <int Rows>
  void attend_block(Query* queries, const float* vectors, float* results) {
    Range seen = Range{queries[0].visible.begin, queries[Rows - 1].visible.end}.within(block_);
    if (seen.empty()) return;
    seen.begin = seen.begin / page_tokens * page_tokens;

    // Slots that a query may not see can score anything; weigh() replaces them.
    for (uint32_t page = seen.begin; page < seen.end; page += page_tokens) {
      const uint32_t next = page + page_tokens;
      layout_.template score<Rows>(vectors, keys_at(page), scores_at(0, page),
                                   next < seen.end ? keys_at(next) : values_at(seen.begin));
    }
    float largest[Rows];
    float totals[Rows];
    for (int row = 0; row < Rows; ++row) {
      weigh(row, queries[row].visible.within(block_), largest[row], totals[row]);
    }
    std::fill(sums_of(0), sums_of(Rows), 0.0F);
    for (uint32_t page = seen.begin; page < seen.end; page += page_tokens) {
      const uint32_t next = page + page_tokens;
      sum_page<Rows>(queries, {page, next},
                     next < seen.end ? values_at(next) : keys_at(next < end_ ? next : page));
    }
    for (int row = 0; row < Rows; ++row) {
      if (queries[row].visible.within(block_).empty()) continue;
      merge(queries[row], results + row * layout_.width, sums_of(row), largest[row], totals[row]);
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
    if (const float cap = soft_cap_; cap != 0) {
      for (float* at = begin; at < end; at += lanes) store(at, soft_cap(load(at), cap));
    }
    std::fill(begin, scores_at(row, visible.begin), hidden);
    std::fill(scores_at(row, visible.end), end, hidden);

    Floats best = splat(hidden);
    for (const float* at = begin; at < end; at += lanes) best = load(at) > best ? load(at) : best;
    for (int lane = 0; lane < lanes; ++lane) largest = std::max(largest, best[lane]);
    const Floats shift = splat(largest);
    for (float* at = begin; at < end; at += lanes) store(at, exp(load(at) - shift));
    total = sum_of(begin, end - begin);
  }

  /// A value that a query may not see is never summed for it: it could be a NaN.
  template <int Rows>
  void sum_page(const Query* queries, Range page, const std::byte* ahead) {
    const Range first = queries[0].visible.within(page);
    if (first == queries[Rows - 1].visible.within(page)) return sum_values<Rows>(0, first, ahead);
    for (int row = 0; row < Rows; ++row)
      sum_values<1>(row, queries[row].visible.within(page), ahead);
  }

  template <int Rows>
  void sum_values(int first_row, Range tokens, const std::byte* ahead) {
    if (tokens.empty()) return;
    const uint32_t page = tokens.begin / page_tokens * page_tokens;
    layout_.template sum<Rows>(scores_at(first_row, page), values_at(page),
                               {tokens.begin - page, tokens.end - page}, sums_of(first_row), ahead);
  }

  void merge(Query& query, float* result, const float* sums, float largest, float total) const {
    const float overall = std::max(query.largest, largest);
    const float earlier = exp(query.largest - overall);
    const float later = exp(largest - overall);
    query.largest = overall;
    query.total = std::fma(total, later, query.total * earlier);
    for (size_t at = 0, width = layout_.width; at < width; at += lanes) {
      store(result + at, fma(load(sums + at), splat(later), load(result + at) * earlier));
    }
  }

  const Layout& layout_;
  const KvPool& pool_;
  const uint32_t* pages_;
  uint32_t head_;
  float soft_cap_;
  float* sums_;  ///< [tile_rows, width], for the current block.
  uint32_t end_ = 0;
  Range block_;
  alignas(cache_line) float scores_[tile_rows * block_tokens];
};

}  // namespace tenon::cpu
