// Flash attention over one KV head of one sequence: a KV block at a time, with an online softmax.
//
// KV blocks begin at fixed positions. A query's softmax and weighted sum over one block depend on
// nothing else, and blocks are merged in ascending order. So its bits are the same whichever other
// queries it is computed with, and whichever threads compute its blocks.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

#include <tenon/plugin/plain_weight.hpp>

#include "kv/paged_kv_cache.hpp"
#include "math.hpp"
#include "ops/online_softmax.hpp"
#include "prefetch.hpp"

namespace tenon::cpu {

struct QueryPlace {
  uint32_t head;
  uint32_t position;
  std::span<const float> bias;  ///< Its own, by distance, in attention/3.
};

/// What is done to the scores before their softmax.
struct ScoreRules {
  float soft_cap;
  plugin::RelativeBias bias;
  std::span<const QueryPlace> places;  ///< By query.
};

template <KvLayout Layout>
class FlashAttention {
  static constexpr int tile_rows = isa::float_tile_rows;

 public:
  static size_t scratch_floats(const Layout& layout) { return tile_rows * layout.width; }

  FlashAttention(const Layout& layout, const PagedKvCache& pool, const uint32_t* block_table,
                 uint32_t head, const ScoreRules& rules, float* scratch)
      : layout_(layout),
        pool_(pool),
        block_table_(block_table),
        head_(head),
        rules_(rules),
        sums_(scratch) {}

  /// Calls `take(query, softmax, sums)` for each query that sees any of the KV block. `vectors` has
  /// the scaled queries, [queries, width]. Both ends of `visible` must be non-decreasing, and only
  /// the pages between the outermost ends are touched.
  template <class Take>
  void run(uint32_t block, std::span<const Range> visible, const float* vectors, const Take& take) {
    block_ = {block * kv_block_tokens, (block + 1) * kv_block_tokens};
    end_ = visible.back().end;
    for (size_t first = 0; first < visible.size(); first += tile_rows) {
      const size_t count = std::min<size_t>(tile_rows, visible.size() - first);
      const float* queries = vectors + first * layout_.width;
      // Only the first tile needs to prefetch. A short last one does too, to save instantiations.
      if (first != 0 && count == tile_rows) {
        attend<tile_rows, NoPrefetch>(first, &visible[first], queries);
      } else {
        with_constant<tile_rows>(
            count, [&](auto rows) { attend<rows, PrefetchPlan>(first, &visible[first], queries); });
      }
      for (size_t row = 0; row < count; ++row) {
        if (visible[first + row].within(block_).empty()) continue;
        take(first + row, softmaxes_[row], sums_of(row));
      }
    }
  }

 private:
  const std::byte* keys_at(uint32_t position) const {
    return pool_.keys(block_table_[position / page_tokens], head_);
  }
  const std::byte* values_at(uint32_t position) const {
    return pool_.values(block_table_[position / page_tokens], head_);
  }
  float* scores_at(size_t row, uint32_t position) {
    return scores_ + row * kv_block_tokens + (position - block_.begin);
  }
  float* sums_of(size_t row) const { return sums_ + row * layout_.width; }

  /// For prefetching: the address of read number `index`, or of the last. A tile reads the keys of
  /// its pages, then their values, and then the next block's keys.
  const std::byte* piece_at(Range seen, uint32_t index) const {
    const uint32_t pages = divide_up(seen.size(), page_tokens);
    if (index >= pages && index < 2 * pages)
      return values_at(seen.begin + (index - pages) * page_tokens);
    return keys_at(
        std::min(seen.begin + (index < pages ? index : index - pages) * page_tokens, end_ - 1));
  }

  /// The prefetch plan for read number `index`. The near run is the next read. The far runs are the
  /// last quarter of the read after that, the third quarter of the following one, and so on.
  template <class Ahead>
  Ahead ahead_of(Range seen, uint32_t index) const {
    Ahead ahead;
    if constexpr (std::same_as<Ahead, PrefetchPlan>) {
      const size_t quarter = layout_.bytes().keys / PrefetchPlan::runs;
      const auto distance_to = [&](uint32_t later) {
        return reinterpret_cast<intptr_t>(piece_at(seen, index + later)) -
               reinterpret_cast<intptr_t>(piece_at(seen, index));
      };
      ahead.near = distance_to(1);
      for (uint32_t run = 0; run < PrefetchPlan::runs; ++run) {
        ahead.far[run] = distance_to(1 + PrefetchPlan::runs - run) + run * quarter;
      }
    }
    return ahead;
  }

  template <int Rows, class Ahead>
  [[gnu::noinline]] void attend(size_t first_query, const Range* visible, const float* vectors) {
    Range seen = Range{visible[0].begin, visible[Rows - 1].end}.within(block_);
    if (seen.empty()) return;
    seen.begin = seen.begin / page_tokens * page_tokens;

    // Slots that a query may not see can score anything; softmax_block() masks them.
    uint32_t piece = 0;
    uint32_t scored = seen.begin;
    if constexpr (std::same_as<Ahead, NoPrefetch> && requires { requires Layout::tile_pages > 1; })
      scored = score_whole_tiles<Rows>(seen, vectors);
    for (uint32_t page = scored; page < seen.end; page += page_tokens) {
      layout_.template score<Rows>(vectors, keys_at(page), scores_at(0, page),
                                   ahead_of<Ahead>(seen, piece++));
    }
    for (int row = 0; row < Rows; ++row) {
      if (rules_.bias) add_bias(row, rules_.places[first_query + row], visible[row].within(block_));
      add_own_bias(row, rules_.places[first_query + row], visible[row].within(block_));
      softmaxes_[row] = softmax_block(row, visible[row].within(block_));
    }
    std::fill(sums_of(0), sums_of(Rows), 0.0F);
    for (uint32_t page = seen.begin; page < seen.end; page += page_tokens) {
      sum_page<Rows>(visible, {page, page + page_tokens}, ahead_of<Ahead>(seen, piece++));
    }
  }

  /// Returns the position at which too few pages are left for a tile.
  template <int Rows>
  uint32_t score_whole_tiles(Range seen, const float* vectors) {
    constexpr uint32_t tile_tokens = Layout::tile_pages * page_tokens;
    uint32_t first = seen.begin;
    for (; first + tile_tokens - page_tokens < seen.end; first += tile_tokens) {
      const std::byte* keys[Layout::tile_pages];
      for (int i = 0; i < Layout::tile_pages; ++i) keys[i] = keys_at(first + i * page_tokens);
      layout_.template score_pages<Rows>(vectors, keys, scores_at(0, first));
    }
    return first;
  }

  void add_bias(int row, QueryPlace query, Range visible) {
    for (uint32_t key = visible.begin; key < visible.end; ++key) {
      *scores_at(row, key) += rules_.bias(query.head, query.position, key);
    }
  }

  void add_own_bias(int row, const QueryPlace& query, Range visible) {
    if (query.bias.empty()) return;
    const uint32_t first = plugin::first_visible(query.position, query.bias.size());
    for (uint32_t key = std::max(visible.begin, first); key < visible.end; ++key) {
      *scores_at(row, key) += query.bias[query.position - key];
    }
  }

  /// Soft-caps and masks a query's scores, and replaces them by e^(score - max_score).
  OnlineSoftmax softmax_block(int row, Range visible) {
    if (visible.empty()) return {};
    float* begin = scores_at(row, visible.begin / virtual_lanes * virtual_lanes);
    float* end = scores_at(row, round_up<uint32_t>(visible.end, virtual_lanes));
    if (const float cap = rules_.soft_cap; cap != 0) {
      for (float* at = begin; at < end; at += lanes) store(at, soft_cap(load(at), cap));
    }
    std::fill(begin, scores_at(row, visible.begin), masked_score);
    std::fill(scores_at(row, visible.end), end, masked_score);

    Floats best = splat(masked_score);
    for (const float* at = begin; at < end; at += lanes) best = load(at) > best ? load(at) : best;
    float max_score = masked_score;
    for (int lane = 0; lane < lanes; ++lane) max_score = std::max(max_score, best[lane]);
    const Floats shift = splat(max_score);
    for (float* at = begin; at < end; at += lanes) store(at, exp(load(at) - shift));
    return {max_score, sum_of(begin, end - begin)};
  }

  /// Masked values are skipped, and not multiplied by zero, since an unwritten slot may hold a NaN.
  template <int Rows, class Ahead>
  void sum_page(const Range* visible, Range page, const Ahead& ahead) {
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

  template <int Rows, class Ahead>
  void sum_values(int first_row, Range tokens, const Ahead& ahead) {
    if (tokens.empty()) return;
    const uint32_t page = tokens.begin / page_tokens * page_tokens;
    layout_.template sum<Rows>(scores_at(first_row, page), values_at(page),
                               {tokens.begin - page, tokens.end - page}, sums_of(first_row), ahead);
  }

  const Layout& layout_;
  const PagedKvCache& pool_;
  const uint32_t* block_table_;
  uint32_t head_;
  ScoreRules rules_;
  float* sums_;  ///< [tile_rows, width]
  uint32_t end_ = 0;
  Range block_;
  OnlineSoftmax softmaxes_[tile_rows];
  alignas(cache_line) float scores_[tile_rows * kv_block_tokens];
};

}  // namespace tenon::cpu
