// Writing the cache, and dividing attention among the threads.

#include <algorithm>
#include <array>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "kv/kv_pool.hpp"
#include "ops/flash_attention.hpp"
#include "ops/kernels.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

template <KvLayout Layout>
class KvWrite final : public plugin::Kernel {
 public:
  KvWrite(const Layout& layout, const KvPool& pool) : layout_(layout), pool_(pool) {}

  /// Divided by head, as attention is, so that a thread reads back what is in its own cache.
  void run(const plugin::Call& call) const noexcept override {
    const uint32_t rows = call.step.row_count;
    for (const uint32_t item : call.share(pool_.heads * rows))
      write(call, item / rows, item % rows);
  }

 private:
  /// The tokens of a page share cache lines, and even bytes. So its first row writes them all.
  void write(const plugin::Call& call, uint32_t head, uint32_t row) const {
    const tenon_step& step = call.step;
    const uint32_t sequence = plugin::sequence_of(step, row);
    uint32_t slot = step.positions[row] % page_tokens;
    if (slot != 0 && row != step.row_offsets[sequence]) return;

    const uint32_t page =
        plugin::page_table(step, pool_.group, sequence)[step.positions[row] / page_tokens];
    const size_t column = size_t{head} * pool_.head_dim;
    for (; slot < page_tokens && row < step.row_offsets[sequence + 1]; ++slot, ++row) {
      layout_.write(pool_.keys(page, head), pool_.values(page, head), slot,
                    call.inputs[0][row] + column, call.inputs[1][row] + column);
    }
  }

  Layout layout_;
  const KvPool& pool_;
};

/// A query is one head of one row. A piece of work is a run of the queries that share a sequence
/// and a key head, so that they read its keys and values from memory once.
template <KvLayout Layout>
class Attention final : public RegionKernel {
  static constexpr uint32_t piece_queries = 48;

 public:
  Attention(const Layout& layout, const KvPool& pool, const tenon_node& node, uint32_t threads)
      : RegionKernel(threads),
        layout_(layout),
        pool_(pool),
        op_(plugin::attributes_of<tenon_attention_attributes>(node)),
        sinks_(plugin::vector_of(node, 0)),
        rows_(node.inputs[0].rows),
        group_(op_.heads / pool.heads),
        vectors_(per_thread<float>(piece_queries * layout.width)),
        results_(per_thread<float>(piece_queries * layout.width)),
        scratch_(per_thread<float>(FlashAttention<Layout>::scratch_floats(layout))) {}

  void run(const plugin::Call& call) const noexcept override {
    uint32_t head_pieces = 0;
    for (uint32_t sequence = 0; sequence < call.step.sequence_count; ++sequence) {
      head_pieces += pieces_of(call.step, sequence);
    }
    call.distribute(pool_.heads * head_pieces, [&](uint32_t item) {
      uint32_t piece = item % head_pieces;
      uint32_t sequence = 0;
      while (piece >= pieces_of(call.step, sequence)) piece -= pieces_of(call.step, sequence++);
      // Later queries see more, so they go first and leave the short pieces to even out the end.
      attend(call, item / head_pieces, sequence, pieces_of(call.step, sequence) - 1 - piece);
    });
  }

 private:
  uint32_t queries_of(const tenon_step& step, uint32_t sequence) const {
    const uint32_t end = plugin::first_row_of(step, rows_, sequence + 1);
    return (end - plugin::first_row_of(step, rows_, sequence)) * group_;
  }

  uint32_t pieces_of(const tenon_step& step, uint32_t sequence) const {
    return divide_up(queries_of(step, sequence), piece_queries);
  }

  void attend(const plugin::Call& call, uint32_t head, uint32_t sequence, uint32_t piece) const {
    const size_t dim = pool_.head_dim;
    const size_t width = layout_.width;
    float* vectors = vectors_.in(call);
    float* results = results_.in(call);
    const uint32_t first = piece * piece_queries;
    const uint32_t count = std::min(piece_queries, queries_of(call.step, sequence) - first);
    const uint32_t first_row = plugin::first_row_of(call.step, rows_, sequence);
    const auto row_of = [&](uint32_t i) { return first_row + (first + i) / group_; };
    const auto head_of = [&](uint32_t i) { return head * group_ + (first + i) % group_; };

    std::array<Query, piece_queries> queries;
    std::array<Range, piece_queries> windows;
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t position = call.step.positions[plugin::step_row(call.step, rows_, row_of(i))];
      windows[i] = {plugin::first_visible(position, op_.window), position + 1};
      if (sinks_ != nullptr) queries[i] = {.largest = sinks_[head_of(i)], .total = 1};
      const float* query = call.inputs[0][row_of(i)] + head_of(i) * dim;
      float* vector = vectors + i * width;
      std::transform(query, query + dim, vector,
                     [scale = op_.scale](float x) { return x * scale; });
      std::fill(vector + dim, vector + width, 0.0F);
      layout_.change_basis(vector);
    }
    std::fill_n(results, count * width, 0.0F);

    // First the leading positions that have left a query's window, and then the window.
    FlashAttention<Layout> flash(layout_, pool_,
                                 plugin::page_table(call.step, pool_.group, sequence), head,
                                 op_.soft_cap, scratch_.in(call));
    for (const bool is_leading : {true, false}) {
      for (uint32_t i = 0; i < count; ++i) {
        queries[i].visible =
            is_leading ? Range{0, std::min(op_.leading, windows[i].begin)} : windows[i];
      }
      flash.run(std::span(queries).first(count), vectors, results);
    }

    for (uint32_t i = 0; i < count; ++i) {
      float* result = results + i * width;
      layout_.change_basis(result);
      float* y = call.outputs[0][row_of(i)] + head_of(i) * dim;
      for_each_vector(dim, [&](size_t at, auto size) {
        store(y + at, load(result + at) / queries[i].total, size);
      });
    }
  }

  Layout layout_;
  const KvPool& pool_;
  tenon_attention_attributes op_;
  const float* sinks_;
  uint32_t rows_;  ///< A TENON_ROWS_ constant.
  uint32_t group_;
  Region<float> vectors_;
  Region<float> results_;
  Region<float> scratch_;
};

template <template <KvLayout> class KernelClass, class... Args>
KernelPointer for_pool(const tenon_node& node, const Args&... args) {
  const auto& pool = plugin::from_handle<KvPool>(node.pool);
  return with_layout(pool.format, pool.head_dim,
                     [&]<class Layout>(const Layout& layout) -> KernelPointer {
                       return std::make_unique<KernelClass<Layout>>(layout, pool, args...);
                     });
}

}  // namespace

KernelPointer make_kv_write(const tenon_node& node, const tenon_limits& /*limits*/,
                            KernelContext& /*context*/) {
  return for_pool<KvWrite>(node);
}

KernelPointer make_attention(const tenon_node& node, const tenon_limits& /*limits*/,
                             KernelContext& context) {
  return for_pool<Attention>(node, node, context.threads);
}

}  // namespace tenon::cpu
