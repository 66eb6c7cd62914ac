// Paged attention: divides the work of flash_attention.hpp among the threads.

#include <algorithm>
#include <array>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "ops/flash_attention.hpp"
#include "ops/kernels.hpp"
#include "ops/pool_kernel.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

using plugin::Call;

/// The positions that a query attends to: the leading (sink) positions outside its sliding window,
/// and then the window. Its KV blocks are numbered from 0, in that order.
struct VisibleRange {
  Range leading;
  Range window;

  uint32_t leading_blocks() const { return divide_up(leading.end, kv_block_tokens); }
  uint32_t first_window_block() const { return window.begin / kv_block_tokens; }
  uint32_t kv_blocks() const {
    return leading_blocks() + divide_up(window.end, kv_block_tokens) - first_window_block();
  }
};

/// A query is one head of one row. A piece of work is a group of queries that share a sequence and
/// a KV head (GQA), so that they read its keys and values from memory once. With too few rows to
/// keep the threads busy, as in decode, it uses split-KV (flash decoding): each KV block is a task
/// of its own.
template <KvLayout Layout>
class AttentionKernel final : public RegionKernel {
  static constexpr uint32_t max_piece_queries = 48;
  static constexpr uint32_t pieces_per_thread = 4;

  /// For the partial results of split-KV: eight rows of 32 heads at 128,000 tokens. More rows give
  /// enough parallelism without it.
  static constexpr size_t max_partial_bytes = size_t{64} << 20;

 public:
  AttentionKernel(const Layout& layout, const PagedKvCache& pool, const tenon_node& node,
                  const tenon_limits& limits, uint32_t threads)
      : RegionKernel(threads),
        layout_(layout),
        pool_(pool),
        op_(plugin::attributes_of<tenon_attention_attributes>(node)),
        sinks_(node.weight_count > 0 ? plugin::vector_of(node, 0) : nullptr),
        distances_(node.input_count == 3 ? node.inputs[2].columns / op_.heads : 0),
        bias_(node),
        rows_(node.inputs[0].rows),
        gqa_group_(op_.heads / pool.heads),
        wanted_pieces_(threads == 1 ? 1 : pieces_per_thread * threads),
        max_split_rows_(
            std::min((wanted_pieces_ - 1) / pool.heads, plugin::max_rows(node.inputs[0], limits))),
        queries_(per_thread<float>(max_piece_queries * layout.width)),
        results_(per_thread<float>(max_piece_queries * layout.width)),
        scratch_(per_thread<float>(FlashAttention<Layout>::scratch_floats(layout))) {
    // Another position's window may straddle one block more than the last one's does.
    const size_t wanted =
        size_t{max_split_rows_} * op_.heads *
        (visible_range_at(limits.context - 1, limits.context - 1).kv_blocks() + 1);
    partials_ = std::min(wanted, max_partial_bytes / sizeof(float) / layout.width);
    block_softmaxes_ = shared<OnlineSoftmax>(partials_);
    block_sums_ = shared<float>(partials_ * layout.width);
  }

  void run(const Call& call) const noexcept override {
    const uint32_t rows = call.inputs[0].count;
    uint32_t kv_blocks = 0;
    if (rows <= max_split_rows_) {
      for (uint32_t row = 0; row < rows; ++row)
        kv_blocks = std::max(kv_blocks, visible_range(call, row).kv_blocks());
    }
    if (kv_blocks > 1 && size_t{rows} * op_.heads * kv_blocks <= partials_)
      return run_split_kv(call, kv_blocks);

    constexpr uint32_t tile = isa::float_tile_rows;
    const uint32_t even = round_up(divide_up(rows * op_.heads, wanted_pieces_), tile);
    const uint32_t size = std::min(std::max(even, gqa_group_), max_piece_queries);
    const uint32_t head_pieces = pieces_of_head(call, size);
    call.distribute(pool_.heads * head_pieces, [&](uint32_t item) {
      run_unsplit(call, piece_at(call, size, item / head_pieces, item % head_pieces));
    });
  }

 private:
  /// Consecutive queries of one KV head. They are numbered by row, and then within the GQA group.
  struct QueryGroup {
    uint32_t sequence;
    uint32_t kv_head;
    uint32_t first;
    uint32_t count;
  };

  uint32_t row_of(const QueryGroup& piece, size_t i) const {
    return (piece.first + i) / gqa_group_;
  }
  uint32_t head_of(const QueryGroup& piece, size_t i) const {
    return piece.kv_head * gqa_group_ + (piece.first + i) % gqa_group_;
  }

  VisibleRange visible_range_at(uint32_t position, uint32_t last) const {
    const uint32_t first = plugin::first_visible(position, op_.window);
    return {{0, std::min(op_.leading, first)}, {first, last + 1}};
  }
  VisibleRange visible_range(const Call& call, uint32_t row) const {
    const uint32_t in_step = plugin::step_row(call.step, rows_, row);
    return visible_range_at(call.step.positions[in_step],
                            plugin::last_visible(call.step, in_step, op_));
  }
  VisibleRange visible_range(const Call& call, const QueryGroup& piece) const {
    VisibleRange all = visible_range(call, row_of(piece, piece.count - 1));
    all.window.begin = visible_range(call, row_of(piece, 0)).window.begin;
    return all;
  }

  Range queries_of(const Call& call, uint32_t sequence) const {
    return {plugin::first_row_of(call.step, rows_, sequence) * gqa_group_,
            plugin::first_row_of(call.step, rows_, sequence + 1) * gqa_group_};
  }

  uint32_t pieces_of_head(const Call& call, uint32_t size) const {
    uint32_t pieces = 0;
    for (uint32_t sequence = 0; sequence < call.step.sequence_count; ++sequence) {
      pieces += divide_up(queries_of(call, sequence).size(), size);
    }
    return pieces;
  }

  QueryGroup piece_at(const Call& call, uint32_t size, uint32_t kv_head, uint32_t index) const {
    for (uint32_t sequence = 0;; ++sequence) {
      const Range queries = queries_of(call, sequence);
      const uint32_t pieces = divide_up(queries.size(), size);
      if (index < pieces) {
        // Longest first, to balance the load: under a causal mask, later queries have more work.
        const uint32_t first = queries.begin + (pieces - 1 - index) * size;
        return {sequence, kv_head, first, std::min(size, queries.end - first)};
      }
      index -= pieces;
    }
  }

  void run_unsplit(const Call& call, const QueryGroup& piece) const {
    const size_t width = layout_.width;
    float* results = results_.in(call);
    std::array<OnlineSoftmax, max_piece_queries> softmaxes;
    for (uint32_t i = 0; i < piece.count; ++i) {
      const size_t column = size_t{head_of(piece, i)} * pool_.head_dim;
      prefetch_floats(call.inputs[0][row_of(piece, i)] + column, pool_.head_dim);
      prefetch_floats(call.outputs[0][row_of(piece, i)] + column, pool_.head_dim);
      softmaxes[i] = start(call, row_of(piece, i), head_of(piece, i), results + i * width);
    }
    attend(call, piece, {0, visible_range(call, piece).kv_blocks()},
           [&](size_t i, OnlineSoftmax block, const float* sums) {
             softmaxes[i].merge(results + i * width, block, sums, width);
           });
    for (uint32_t i = 0; i < piece.count; ++i) {
      finish(call, row_of(piece, i), head_of(piece, i), softmaxes[i], results + i * width);
    }
  }

  /// Split-KV: computes each KV block of each query as a task, and then merges the partial results
  /// in order. No query has more than `kv_blocks`.
  void run_split_kv(const Call& call, uint32_t kv_blocks) const {
    const size_t width = layout_.width;
    OnlineSoftmax* softmaxes = block_softmaxes_.in(call);
    float* sums = block_sums_.in(call);

    // Each piece lies within one row, so all its queries have the same KV blocks.
    const uint32_t row_pieces = divide_up(gqa_group_, max_piece_queries);
    const uint32_t head_pieces = call.inputs[0].count * row_pieces;
    call.distribute(pool_.heads * head_pieces * kv_blocks, [&](uint32_t item) {
      const uint32_t kv_block = item % kv_blocks;
      const uint32_t row = item / kv_blocks % head_pieces / row_pieces;
      const uint32_t first = item / kv_blocks % row_pieces * max_piece_queries;
      if (kv_block >= visible_range(call, row).kv_blocks()) return;
      const QueryGroup piece{
          plugin::sequence_of(call.step, plugin::step_row(call.step, rows_, row)),
          item / kv_blocks / head_pieces, row * gqa_group_ + first,
          std::min(max_piece_queries, gqa_group_ - first)};
      attend(call, piece, {kv_block, kv_block + 1},
             [&](size_t i, OnlineSoftmax block, const float* block_sums) {
               const size_t at =
                   (size_t{row} * op_.heads + head_of(piece, i)) * kv_blocks + kv_block;
               softmaxes[at] = block;
               std::copy_n(block_sums, width, sums + at * width);
             });
    });
    call.barrier();

    for (const uint32_t query : call.share(call.inputs[0].count * op_.heads)) {
      const uint32_t row = query / op_.heads;
      float* result = results_.in(call);
      OnlineSoftmax softmax = start(call, row, query % op_.heads, result);
      for (size_t at = size_t{query} * kv_blocks, end = at + visible_range(call, row).kv_blocks();
           at < end; ++at) {
        softmax.merge(result, softmaxes[at], sums + at * width, width);
      }
      finish(call, row, query % op_.heads, softmax, result);
    }
  }

  /// Runs flash attention over some of a piece's KV blocks, and passes each partial result to
  /// `take`.
  template <class Take>
  void attend(const Call& call, const QueryGroup& piece, Range blocks, const Take& take) const {
    float* vectors = queries_.in(call);
    std::array<Range, max_piece_queries> leading;
    std::array<Range, max_piece_queries> windows;
    std::array<QueryPlace, max_piece_queries> places;
    for (uint32_t i = 0; i < piece.count; ++i) {
      const VisibleRange own = visible_range(call, row_of(piece, i));
      leading[i] = own.leading;
      windows[i] = own.window;
      places[i] = {head_of(piece, i),
                   call.step.positions[plugin::step_row(call.step, rows_, row_of(piece, i))]};
      if (distances_ != 0)
        places[i].bias = {call.inputs[2][row_of(piece, i)] + places[i].head * distances_,
                          distances_};
      load_query(call, row_of(piece, i), head_of(piece, i), vectors + i * layout_.width);
    }
    FlashAttention<Layout> flash(layout_, pool_,
                                 plugin::page_table(call.step, pool_.group, piece.sequence),
                                 piece.kv_head, {op_.soft_cap, bias_, places}, scratch_.in(call));
    const VisibleRange all = visible_range(call, piece);
    for (uint32_t kv_block = blocks.begin; kv_block < blocks.end; ++kv_block) {
      const bool is_leading = kv_block < all.leading_blocks();
      flash.run(
          is_leading ? kv_block : all.first_window_block() + (kv_block - all.leading_blocks()),
          std::span(is_leading ? leading : windows).first(piece.count), vectors, take);
    }
  }

  void load_query(const Call& call, uint32_t row, size_t head, float* vector) const {
    const size_t dim = pool_.head_dim;
    const float* query = call.inputs[0][row] + head * dim;
    std::fill_n(vector, layout_.width, 0.0F);
    std::transform(query, query + dim, vector, [scale = op_.scale](float x) { return x * scale; });
    layout_.change_basis(vector);
  }

  OnlineSoftmax start(const Call& call, uint32_t row, uint32_t head, float* result) const {
    std::fill_n(result, layout_.width, 0.0F);
    const float* sinks = distances_ != 0 ? call.inputs[1][row] : sinks_;
    return sinks != nullptr ? OnlineSoftmax{.max_score = sinks[head], .sum_exp = 1}
                            : OnlineSoftmax{};
  }

  void finish(const Call& call, uint32_t row, size_t head, OnlineSoftmax softmax,
              float* result) const {
    layout_.change_basis(result);
    float* y = call.outputs[0][row] + head * pool_.head_dim;
    for_each_vector(pool_.head_dim, [&](size_t at, auto size) {
      store(y + at, load(result + at) / softmax.sum_exp, size);
    });
  }

  Layout layout_;
  const PagedKvCache& pool_;
  tenon_attention_attributes op_;
  const float* sinks_;
  size_t distances_;  ///< Of the bias that each query brings; 0 except in attention/3.
  plugin::RelativeBias bias_;
  uint32_t rows_;       ///< A TENON_ROWS_ constant.
  uint32_t gqa_group_;  ///< The query heads for each KV head.
  uint32_t wanted_pieces_;
  uint32_t max_split_rows_;  ///< Split-KV is used up to this many rows.
  size_t partials_;          ///< The partial results that split-KV has room for.
  Region<float> queries_;
  Region<float> results_;
  Region<float> scratch_;
  Region<OnlineSoftmax> block_softmaxes_;  ///< [row, head, KV block]
  Region<float> block_sums_;               ///< [row, head, KV block, width]
};

}  // namespace

KernelPointer make_attention(const tenon_node& node, const tenon_limits& limits,
                             KernelContext& context) {
  return for_pool<AttentionKernel>(node, node, limits, context.threads);
}

}  // namespace tenon::cpu
