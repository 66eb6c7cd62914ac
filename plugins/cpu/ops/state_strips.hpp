// A recurrent state that is a matrix for each head, and whose columns are independent.
//
// Lanes run over the columns, and a piece of work is a strip of them. A page holds each strip as
// [depth, columns]. It fits in L1, and stays there through all of a sequence's rows.
#pragma once

#include <algorithm>
#include <type_traits>

#include <tenon/plugin/node.hpp>

#include "math.hpp"
#include "ops/workspace.hpp"
#include "page_pool.hpp"

namespace tenon::cpu {

inline constexpr int strip_vectors = isa::float_tile_vectors;
inline constexpr size_t strip_columns = strip_vectors * lanes;

/// Some vectors of a strip's columns, from `column` on. `to` may be `from`.
struct StripPass {
  const float* from;
  float* to;
  size_t depth;
  size_t stride;
  size_t column;
};

/// What a row writes to a strip, and what it reads the strip with. Mamba calls these B, C and x.
struct StripOperands {
  const float* key;
  const float* query;
  const float* value;
  float* y;
};

class StateStrips {
 public:
  /// Each head's state has `depth` rows and `width` columns. `spare` has room for one strip.
  StateStrips(const tenon_node& node, size_t depth, size_t width, Region<float> spare)
      : pool_(plugin::from_handle<PagePool>(node.pool)),
        heads_(node.pool_desc->heads),
        depth_(depth),
        width_(width),
        spare_(spare) {}

  /// Takes each strip of each sequence through its rows. `update_of(row, head, column)` gives what
  /// a row does to the strip that begins at that column of the head: a StripOperands, for which
  /// `advance<Vectors>(update, pass, size)` is defined.
  template <class UpdateOf>
  void run(const plugin::Call& call, UpdateOf update_of) const {
    const uint32_t sequences = call.step.sequence_count;
    const size_t strips = divide_up(width_, strip_columns);
    call.distribute(static_cast<uint32_t>(heads_ * sequences * strips), [&](uint32_t item) {
      const auto pair = static_cast<uint32_t>(item / strips);
      recur(call, pair % sequences, pair / sequences, item % strips * strip_columns, update_of);
    });
  }

 private:
  /// Each row reads the state from where the last one left it, so nothing is copied.
  template <class UpdateOf>
  void recur(const plugin::Call& call, uint32_t sequence, size_t head, size_t column,
             const UpdateOf& update_of) const {
    const tenon_step& step = call.step;
    const size_t columns = std::min(strip_columns, width_ - column);
    const auto strip_in = [&](uint32_t page) {
      if (page == TENON_NO_PAGE) return spare_.in(call);
      return reinterpret_cast<float*>(pool_.page(page)) + (head * width_ + column) * depth_;
    };
    const uint32_t source = step.resume_pages[sequence];
    float* from = strip_in(source);
    if (source == TENON_NO_PAGE) std::fill_n(from, depth_ * columns, 0.0F);

    const uint32_t end = step.row_offsets[sequence + 1];
    for (uint32_t row = step.row_offsets[sequence]; row < end; ++row) {
      if (row + 1 < end) prefetch_operands(update_of(row + 1, head, column));
      const auto update = update_of(row, head, column);
      float* to = strip_in(plugin::page_to_save(step, pool_.group, sequence, row));
      if (columns == strip_columns) {
        advance<strip_vectors>(update, StripPass{from, to, depth_, strip_columns, 0},
                               std::integral_constant<size_t, lanes>{});
      } else {
        for_each_vector(columns, [&](size_t at, auto size) {
          advance<1>(update, StripPass{from, to, depth_, columns, at}, size);
        });
      }
      from = to;
    }
  }

  /// Rows lie too far apart for the hardware prefetcher.
  void prefetch_operands(const StripOperands& operands) const {
    for (size_t at = 0; at < depth_ * sizeof(float); at += cache_line) {
      prefetch<cache_line>(operands.query, at);
      prefetch<cache_line>(operands.key, at);
    }
    prefetch<strip_columns * sizeof(float)>(operands.value, 0);
    prefetch<strip_columns * sizeof(float)>(operands.y, 0);
  }

  const PagePool& pool_;
  size_t heads_;
  size_t depth_;
  size_t width_;
  Region<float> spare_;  ///< A strip, between the rows that have a page to save it in.
};

}  // namespace tenon::cpu
