// Flash attention over a latent cache, dense or sparse.
//
// A row's visible entries are cut into blocks, and those into at most 32 splits, by their count
// alone. Splits are merged in ascending order. So a row's bits are the same whether one thread
// computes them all, as in prefill, or each is a task of its own, as in decode (split-KV).

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include <tenon/plugin/plain_weight.hpp>

#include "kv/latent_cache.hpp"
#include "ops/kernels.hpp"
#include "ops/latent_scores.hpp"
#include "ops/online_softmax.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

class LatentAttentionKernel final : public RegionKernel {
  using Call = plugin::Call;

  static constexpr uint32_t max_splits = 32;
  static constexpr uint32_t max_band = 4;
  static constexpr uint32_t pieces_per_thread = 4;
  static constexpr size_t max_partial_bytes = size_t{64} << 20;
  static constexpr size_t value_tile = isa::float_tile_vectors * lanes;

 public:
  LatentAttentionKernel(const tenon_node& node, const tenon_limits& limits, uint32_t threads)
      : RegionKernel(threads),
        pool_(plugin::from_handle<LatentCache>(node.pool)),
        op_(plugin::attributes_of<tenon_latent_attention_attributes>(node)),
        sinks_(plugin::vector_of(node, 0)),
        continued_(plugin::continued_input(node)),
        rows_(node.inputs[0].rows),
        group_(op_.heads / pool_.shape.heads),
        key_dim_(node.inputs[0].columns / op_.heads),
        width_(round_up<size_t>(op_.value_dim, value_tile)),
        stride_(decoded_stride(pool_.shape.head_dim)),
        max_split_rows_(std::min<size_t>(
            {(threads == 1 ? 0 : pieces_per_thread * threads - 1) / pool_.shape.heads,
             plugin::max_rows(node.inputs[0], limits),
             max_partial_bytes / (sizeof(float) * width_ * op_.heads * max_splits)})),
        query_floats_(round_up(group_, tile_heads) * key_dim_),
        band_(op_.block == 0 && op_.window == 0 && pool_.shape.heads == 1
                  ? std::clamp<uint32_t>(max_band * tile_heads / group_, 1, max_band)
                  : 1),
        queries_(per_thread<float>(band_ * query_floats_)),
        block_(per_thread<float>(latent_block_entries * stride_)),
        own_softmaxes_(per_thread<OnlineSoftmax>(2 * band_ * group_)),
        own_sums_(per_thread<float>(2 * band_ * group_ * width_)),
        split_softmaxes_(shared<OnlineSoftmax>(max_split_rows_ * op_.heads * max_splits)),
        split_sums_(shared<float>(max_split_rows_ * op_.heads * max_splits * width_)) {}

  void run(const Call& call) const noexcept override {
    const uint32_t pieces = call.inputs[0].count * pool_.shape.heads;
    if (call.inputs[0].count <= max_split_rows_) return run_split_kv(call, pieces);
    // Last first, to balance the load: under a causal mask, later rows have more work.
    const uint32_t bands = divide_up(pieces, band_);
    call.distribute(bands, [&](uint32_t item) {
      const uint32_t first = (bands - 1 - item) * band_;
      run_band(call, first, std::min(first + band_, pieces));
    });
  }

 private:
  /// The query heads of one row that share a head of the pool.
  struct Piece {
    uint32_t row;
    uint32_t pool_head;
    const uint32_t* block_table;
    plugin::VisibleEntries visible;

    uint32_t blocks() const { return divide_up(visible.size(), latent_block_entries); }
    uint32_t splits() const { return std::min(blocks(), max_splits); }
    uint32_t start_of(uint32_t split) const {
      const auto block = static_cast<uint32_t>(uint64_t{blocks()} * split / splits());
      return std::min<uint32_t>(block * latent_block_entries, visible.size());
    }
  };

  /// An online softmax and a weighted sum for each head of a piece.
  struct Partial {
    OnlineSoftmax* softmaxes;
    float* sums;
  };

  /// A piece's part in the attention over one split.
  struct Attender {
    const float* queries;
    Partial into;
    uint32_t visible;
  };

  Piece piece_at(const Call& call, uint32_t index) const {
    const uint32_t row = index / pool_.shape.heads;
    const uint32_t in_step = plugin::step_row(call.step, rows_, row);
    std::span<const float> selection;
    if (op_.block != 0) selection = {call.inputs[1][row], call.inputs[1].columns};
    return {row,
            index % pool_.shape.heads,
            plugin::page_table_of(call.step, pool_.group, in_step),
            {op_, pool_.shape.entries_through(call.step.positions[in_step]), selection}};
  }

  /// Neighbouring rows of a prompt have the same blocks and splits, and so decode each block once.
  void run_band(const Call& call, uint32_t first, uint32_t end) const {
    while (first < end) {
      const Piece leader = piece_at(call, first);
      const auto follows = [&](const Piece& other) {
        return other.block_table == leader.block_table && other.blocks() == leader.blocks();
      };
      uint32_t count = 1;
      while (first + count < end && follows(piece_at(call, first + count))) ++count;
      run_unsplit(call, first, count);
      first += count;
    }
  }

  Partial own_partial(const Call& call, size_t index) const {
    return {own_softmaxes_.in(call) + index * group_, own_sums_.in(call) + index * group_ * width_};
  }

  void run_unsplit(const Call& call, uint32_t first, uint32_t count) const {
    const auto for_each_head = [&](auto visit) {
      for (uint32_t r = 0; r < count; ++r) {
        const Piece piece = piece_at(call, first + r);
        const Partial total = own_partial(call, band_ + r);
        for (size_t i = 0; i < group_; ++i)
          visit(piece, r, i, total.softmaxes[i], total.sums + i * width_);
      }
    };
    std::array<Attender, max_band> rows;
    for (uint32_t r = 0; r < count; ++r) {
      const Piece piece = piece_at(call, first + r);
      rows[r] = {load_queries(call, piece, r), own_partial(call, r),
                 static_cast<uint32_t>(piece.visible.size())};
    }
    for_each_head([&](const Piece& piece, uint32_t, size_t i, OnlineSoftmax& softmax, float* sums) {
      softmax = start(call, piece, i, sums);
    });
    const Piece longest = piece_at(call, first + count - 1);
    for (uint32_t split = 0; split < longest.splits(); ++split) {
      attend(call, longest, split, std::span(rows).first(count));
      for_each_head([&](const Piece&, uint32_t r, size_t i, OnlineSoftmax& softmax, float* sums) {
        merge(softmax, sums, rows[r].into, i);
      });
    }
    for_each_head([&](const Piece& piece, uint32_t, size_t i, OnlineSoftmax softmax, float* sums) {
      finish(call, piece, i, softmax, sums);
    });
  }

  void run_split_kv(const Call& call, uint32_t pieces) const {
    const auto partial_of = [&](size_t piece, size_t split) {
      const size_t first = (piece * max_splits + split) * group_;
      return Partial{split_softmaxes_.in(call) + first, split_sums_.in(call) + first * width_};
    };
    uint32_t splits = 0;
    for (uint32_t index = 0; index < pieces; ++index)
      splits = std::max(splits, piece_at(call, index).splits());
    uint32_t loaded = pieces;
    call.distribute(pieces * splits, [&](uint32_t item) {
      const Piece piece = piece_at(call, item / splits);
      if (item % splits >= piece.splits()) return;
      if (std::exchange(loaded, item / splits) != item / splits) load_queries(call, piece, 0);
      const Attender row{queries_.in(call), partial_of(item / splits, item % splits),
                         static_cast<uint32_t>(piece.visible.size())};
      attend(call, piece, item % splits, {&row, 1});
    });
    call.barrier();

    float* sums = own_sums_.in(call);
    for (const uint32_t query : call.share(call.inputs[0].count * op_.heads)) {
      const Piece piece = piece_at(call, query / group_);
      OnlineSoftmax softmax = start(call, piece, query % group_, sums);
      for (uint32_t split = 0; split < piece.splits(); ++split)
        merge(softmax, sums, partial_of(query / group_, split), query % group_);
      finish(call, piece, query % group_, softmax, sums);
    }
  }

  const float* load_queries(const Call& call, const Piece& piece, uint32_t slot) const {
    float* tiles = queries_.in(call) + slot * query_floats_;
    transpose_queries(call.inputs[0][piece.row] + piece.pool_head * group_ * key_dim_, group_,
                      key_dim_, op_.scale, tiles);
    return tiles;
  }

  /// Each of `rows` sees the entries of `piece`, or only the first of them.
  void attend(const Call& call, const Piece& piece, uint32_t split,
              std::span<const Attender> rows) const {
    for (const Attender& row : rows) {
      std::fill_n(row.into.softmaxes, group_, OnlineSoftmax{});
      std::fill_n(row.into.sums, group_ * width_, 0.0F);
    }
    float* block = block_.in(call);
    const uint32_t end = piece.start_of(split + 1);
    for (uint32_t first = piece.start_of(split); first < end; first += latent_block_entries) {
      const size_t decoded = read_block(piece, first, block);
      for (const auto& [queries, into, visible] : rows) {
        const size_t count = std::min<size_t>(decoded, visible - first);
        for (size_t head = 0; head < group_ && count > 0; head += tile_heads) {
          attend_block(block, count, queries + head * key_dim_, std::min(tile_heads, group_ - head),
                       {into.softmaxes + head, into.sums + head * width_});
        }
      }
    }
  }

  /// Decodes the entries of a block, without its gaps, and returns their count.
  size_t read_block(const Piece& piece, uint32_t first, float* block) const {
    constexpr uint32_t lead = 4;
    const plugin::VisibleEntries& visible = piece.visible;
    size_t count = 0;
    for (uint32_t i = first; i < std::min<size_t>(first + latent_block_entries, visible.size());
         ++i) {
      if (i + lead < visible.size() && visible[i + lead] != plugin::VisibleEntries::gap)
        pool_.prefetch_entry(piece.block_table, visible[i + lead], piece.pool_head);
      if (visible[i] != plugin::VisibleEntries::gap)
        pool_.read(piece.block_table, visible[i], piece.pool_head, block + count++ * stride_);
    }
    return count;
  }

  void attend_block(const float* block, size_t count, const float* queries, size_t heads,
                    const Partial& into) const {
    alignas(cache_line) float weights[latent_block_entries * tile_heads];
    score_entries(block + pool_.shape.head_dim - key_dim_, count, stride_, queries, key_dim_,
                  weights);
    float rescales[tile_heads];
    update_softmaxes(weights, count, std::span(into.softmaxes, heads), rescales);
    for (size_t head = 0; head < heads; head += isa::float_tile_rows) {
      with_constant<isa::float_tile_rows>(std::min<size_t>(isa::float_tile_rows, heads - head),
                                          [&](auto rows) {
                                            add_values<rows>(weights + head, rescales + head, block,
                                                             count, into.sums + head * width_);
                                          });
    }
  }

  /// Replaces scores[count, tile_heads] by their exponentials, less each head's new maximum.
  /// `rescales` gets what each head's earlier sums must be multiplied by.
  static void update_softmaxes(float* scores, size_t count, std::span<OnlineSoftmax> softmaxes,
                               float* rescales) {
    float maxima[tile_heads] = {};
    float totals[tile_heads];
    for (size_t i = 0; i < softmaxes.size(); ++i) maxima[i] = softmaxes[i].max_score;
    for (size_t at = 0; at < tile_heads; at += lanes) {
      const std::span column(scores + at, count * tile_heads - at);
      Floats largest = load(maxima + at);
      for (size_t i = 0; i < column.size(); i += tile_heads)
        largest = load(&column[i]) > largest ? load(&column[i]) : largest;
      Floats total{};
      for (size_t i = 0; i < column.size(); i += tile_heads) {
        const Floats weight = exp(load(&column[i]) - largest);
        store(&column[i], weight);
        total += weight;
      }
      store(rescales + at, exp(load(maxima + at) - largest));
      store(maxima + at, largest);
      store(totals + at, total);
    }
    for (size_t i = 0; i < softmaxes.size(); ++i)
      softmaxes[i] = {maxima[i], std::fma(softmaxes[i].sum_exp, rescales[i], totals[i])};
  }

  template <int Rows>
  [[gnu::noinline]] void add_values(const float* weights, const float* rescales, const float* block,
                                    size_t count, float* sums) const {
    for (size_t column = 0; column < width_; column += value_tile) {
      FloatTile<Rows, isa::float_tile_vectors> tile;
      tile.load_from(sums + column, width_);
      TENON_UNROLL for (int r = 0; r < Rows; ++r) {
        TENON_UNROLL for (Floats& sum : tile.sums[r]) sum *= rescales[r];
      }
      tile.accumulate(weights, 1, block + column, stride_, count, NoPrefetch{}, tile_heads);
      tile.store_to(sums + column, width_);
    }
  }

  /// `i` counts the heads of the piece.
  OnlineSoftmax start(const Call& call, const Piece& piece, size_t i, float* sums) const {
    const size_t head = piece.pool_head * group_ + i;
    std::fill_n(sums, width_, 0.0F);
    if (continued_ == 0)
      return sinks_ != nullptr ? OnlineSoftmax{sinks_[head], 1} : OnlineSoftmax{};
    std::copy_n(call.inputs[continued_][piece.row] + head * op_.value_dim, op_.value_dim, sums);
    return {call.inputs[continued_ + 1][piece.row][head], 1};
  }

  /// A split of nothing but gaps is left out.
  void merge(OnlineSoftmax& softmax, float* sums, const Partial& part, size_t i) const {
    if (part.softmaxes[i].sum_exp != 0)
      softmax.merge(sums, part.softmaxes[i], part.sums + i * width_, width_);
  }

  void finish(const Call& call, const Piece& piece, size_t i, OnlineSoftmax softmax,
              const float* sums) const {
    const size_t head = piece.pool_head * group_ + i;
    float* y = call.outputs[0][piece.row] + head * op_.value_dim;
    for_each_vector(op_.value_dim, [&](size_t at, auto size) {
      store(y + at, load(sums + at) / softmax.sum_exp, size);
    });
    call.outputs[1][piece.row][head] = softmax.max_score + log(softmax.sum_exp);
  }

  const LatentCache& pool_;
  tenon_latent_attention_attributes op_;
  const float* sinks_;
  uint32_t continued_;
  uint32_t rows_;  ///< A TENON_ROWS_ constant.
  size_t group_;   ///< The query heads for each head of the pool.
  size_t key_dim_;
  size_t width_;  ///< Of a weighted sum: a value, padded to whole tiles.
  size_t stride_;
  size_t max_split_rows_;  ///< Split-KV is used up to this many rows.
  size_t query_floats_;
  uint32_t band_;  ///< How many rows may share a decoded block.
  Region<float> queries_;
  Region<float> block_;
  Region<OnlineSoftmax> own_softmaxes_;  ///< For each row of a band, a split's; then the totals.
  Region<float> own_sums_;
  Region<OnlineSoftmax> split_softmaxes_;  ///< [piece, split, head]
  Region<float> split_sums_;
};

}  // namespace

KernelPointer make_latent_attention(const tenon_node& node, const tenon_limits& limits,
                                    KernelContext& context) {
  return std::make_unique<LatentAttentionKernel>(node, limits, context.threads);
}

}  // namespace tenon::cpu
