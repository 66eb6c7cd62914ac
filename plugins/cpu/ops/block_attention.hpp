// Attention over one key head of one sequence, a block at a time.
//
// Positions are cut into fixed blocks. A query's softmax and weighted sum over one block depend on
// nothing else, and blocks are merged in ascending order. So its bits are the same whichever other
// queries it is computed with, and whichever threads compute its blocks.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "kv/kv_pool.hpp"
#include "math.hpp"

namespace tenon::cpu {

inline constexpr float hidden_score = -std::numeric_limits<float>::infinity();

/// A query's softmax over some positions. It goes with their weighted sum of values.
struct Softmax {
  float largest = hidden_score;  ///< Of the scores.
  float total = 0;               ///< Of the weights, which are relative to the largest.

  /// Takes in the next block.
  void merge(float* sums, Softmax block, const float* block_sums, size_t width) {
    const float overall = std::max(largest, block.largest);
    const float earlier = exp(largest - overall);
    const float later = exp(block.largest - overall);
    largest = overall;
    total = std::fma(block.total, later, total * earlier);
    for (size_t at = 0; at < width; at += lanes) {
      store(sums + at, fma(load(block_sums + at), splat(later), load(sums + at) * earlier));
    }
  }
};

template <KvLayout Layout>
class BlockAttention {
  static constexpr int tile_rows = isa::float_tile_rows;

 public:
  static size_t scratch_floats(const Layout& layout) { return tile_rows * layout.width; }

  BlockAttention(const Layout& layout, const KvPool& pool, const uint32_t* pages, uint32_t head,
                 float soft_cap, float* scratch)
      : layout_(layout),
        pool_(pool),
        pages_(pages),
        head_(head),
        soft_cap_(soft_cap),
        sums_(scratch) {}

  /// Calls `take(query, softmax, sums)` for each query that sees any of the block. `vectors` is
  /// [queries, width], and already scaled. Neither end of the queries' ranges may fall from one to
  /// the next, and only the pages between the outermost ends are touched.
  template <class Take>
  void run(uint32_t block, std::span<const Range> visible, const float* vectors, const Take& take) {
    block_ = {block * block_tokens, (block + 1) * block_tokens};
    end_ = visible.back().end;
    for (size_t first = 0; first < visible.size(); first += tile_rows) {
      const size_t count = std::min<size_t>(tile_rows, visible.size() - first);
      with_constant<tile_rows>(count, [&](auto rows) {
        attend<rows>(&visible[first], vectors + first * layout_.width);
      });
      for (size_t row = 0; row < count; ++row) {
        if (visible[first + row].within(block_).empty()) continue;
        take(first + row, softmaxes_[row], sums_of(row));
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
  float* scores_at(size_t row, uint32_t position) {
    return scores_ + row * block_tokens + (position - block_.begin);
  }
  float* sums_of(size_t row) const { return sums_ + row * layout_.width; }

  template <int Rows>
  [[gnu::noinline]] void attend(const Range* visible, const float* vectors) {
    Range seen = Range{visible[0].begin, visible[Rows - 1].end}.within(block_);
    if (seen.empty()) return;
    seen.begin = seen.begin / page_tokens * page_tokens;

    // Slots that a query may not see can score anything; weigh() replaces them.
    for (uint32_t page = seen.begin; page < seen.end; page += page_tokens) {
      const uint32_t next = page + page_tokens;
      layout_.template score<Rows>(vectors, keys_at(page), scores_at(0, page),
                                   next < seen.end ? keys_at(next) : values_at(seen.begin));
    }
    for (int row = 0; row < Rows; ++row) softmaxes_[row] = weigh(row, visible[row].within(block_));
    std::fill(sums_of(0), sums_of(Rows), 0.0F);
    for (uint32_t page = seen.begin; page < seen.end; page += page_tokens) {
      const uint32_t next = page + page_tokens;
      sum_page<Rows>(visible, {page, next},
                     next < seen.end ? values_at(next) : keys_at(next < end_ ? next : page));
    }
  }

  /// Turns a query's scores into weights.
  Softmax weigh(int row, Range visible) {
    if (visible.empty()) return {};
    float* begin = scores_at(row, visible.begin / virtual_lanes * virtual_lanes);
    float* end = scores_at(row, round_up<uint32_t>(visible.end, virtual_lanes));
    if (const float cap = soft_cap_; cap != 0) {
      for (float* at = begin; at < end; at += lanes) store(at, soft_cap(load(at), cap));
    }
    std::fill(begin, scores_at(row, visible.begin), hidden_score);
    std::fill(scores_at(row, visible.end), end, hidden_score);

    Floats best = splat(hidden_score);
    for (const float* at = begin; at < end; at += lanes) best = load(at) > best ? load(at) : best;
    float largest = hidden_score;
    for (int lane = 0; lane < lanes; ++lane) largest = std::max(largest, best[lane]);
    const Floats shift = splat(largest);
    for (float* at = begin; at < end; at += lanes) store(at, exp(load(at) - shift));
    return {largest, sum_of(begin, end - begin)};
  }

  /// A value that a query may not see is never summed for it: it could be a NaN.
  template <int Rows>
  void sum_page(const Range* visible, Range page, const std::byte* ahead) {
    const Range common = visible[0].within(visible[Rows - 1]).within(page);
    if (common == page) return sum_values<Rows>(0, page, ahead);

    // Each query still takes its tokens in ascending order.
    const uint32_t resume = std::max(common.begin, common.end);
    for (int row = 0; row < Rows; ++row) {
      sum_values<1>(row, visible[row].within(page).within({0, common.begin}), ahead);
    }
    sum_values<Rows>(0, common, ahead);
    for (int row = 0; row < Rows; ++row) {
      sum_values<1>(row, visible[row].within({resume, page.end}), ahead);
    }
  }

  template <int Rows>
  void sum_values(int first_row, Range tokens, const std::byte* ahead) {
    if (tokens.empty()) return;
    const uint32_t page = tokens.begin / page_tokens * page_tokens;
    layout_.template sum<Rows>(scores_at(first_row, page), values_at(page),
                               {tokens.begin - page, tokens.end - page}, sums_of(first_row), ahead);
  }

  const Layout& layout_;
  const KvPool& pool_;
  const uint32_t* pages_;
  uint32_t head_;
  float soft_cap_;
  float* sums_;  ///< [tile_rows, width]
  uint32_t end_ = 0;
  Range block_;
  Softmax softmaxes_[tile_rows];
  alignas(cache_line) float scores_[tile_rows * block_tokens];
};

}  // namespace tenon::cpu
