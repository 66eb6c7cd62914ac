// Writing the cache, and dividing attention among the threads.

#include <algorithm>
#include <array>

#include <tenon/plugin/node.hpp>

#include "kv_pool.hpp"
#include "ops/flash_attention.hpp"
#include "ops/kernels.hpp"

namespace tenon::cpu {
namespace {

template <class Element>
class KvWrite final : public plugin::Kernel {
 public:
  explicit KvWrite(const KvPool& pool) : pool_(pool) {}

  /// Divided by head, as attention is, so that a thread reads back what is in its own cache.
  void run(const plugin::Call& call) const noexcept override {
    const uint32_t rows = call.step.row_count;
    for (const uint32_t item : call.share(pool_.heads * rows))
      write(call, item / rows, item % rows);
  }

 private:
  void write(const plugin::Call& call, uint32_t head, uint32_t row) const {
    const uint32_t position = call.step.positions[row];
    const uint32_t page =
        plugin::page_table_of(call.step, pool_.group, row)[position / page_tokens];
    const size_t slot = position % page_tokens;
    const float* key = call.inputs[0][row] + size_t{head} * pool_.head_dim;
    const float* value = call.inputs[1][row] + size_t{head} * pool_.head_dim;
    Element* keys = pool_.keys<Element>(page, head) + slot;
    Element* values = pool_.values<Element>(page, head) + slot * pool_.value_stride;

    for_each_vector(pool_.head_dim, [&](size_t at, auto size) {
      store(values + at, load(value + at, size));
      Element rounded[lanes];
      store(rounded, load(key + at, size));
      for (size_t i = 0; i < size; ++i) keys[(at + i) * page_tokens] = rounded[i];
    });
  }

  const KvPool& pool_;
};

/// A query is one head of one row. A piece of work is a run of the queries that share a sequence
/// and a key head, so that they read its keys and values from memory once.
template <class Element>
class Attention final : public plugin::Kernel {
  static constexpr uint32_t piece_queries = 48;

 public:
  Attention(const KvPool& pool, const tenon_attention_attributes& op, uint32_t threads)
      : pool_(pool), op_(op), group_(op.heads / pool.heads), threads_(threads) {}

  size_t workspace_bytes() const override { return threads_ * thread_floats() * sizeof(float); }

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
  size_t thread_floats() const {
    return FlashAttention<Element>::scratch_floats(pool_) + size_t{piece_queries} * pool_.head_dim;
  }

  uint32_t queries_of(const tenon_step& step, uint32_t sequence) const {
    return (step.row_offsets[sequence + 1] - step.row_offsets[sequence]) * group_;
  }

  uint32_t pieces_of(const tenon_step& step, uint32_t sequence) const {
    return divide_up(queries_of(step, sequence), piece_queries);
  }

  void attend(const plugin::Call& call, uint32_t head, uint32_t sequence, uint32_t piece) const {
    const size_t dim = pool_.head_dim;
    float* scratch = reinterpret_cast<float*>(call.workspace) + call.team.index * thread_floats();
    float* vectors = scratch + FlashAttention<Element>::scratch_floats(pool_);
    const uint32_t first = piece * piece_queries;
    const uint32_t count = std::min(piece_queries, queries_of(call.step, sequence) - first);

    std::array<Query, piece_queries> queries;
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t row = call.step.row_offsets[sequence] + (first + i) / group_;
      const size_t column = (head * group_ + (first + i) % group_) * dim;
      const uint32_t position = call.step.positions[row];
      queries[i] = {{plugin::first_visible(position, op_.window), position + 1},
                    call.outputs[0][row] + column};
      const float* query = call.inputs[0][row] + column;
      for (size_t k = 0; k < dim; ++k) vectors[i * dim + k] = query[k] * op_.scale;
    }
    FlashAttention<Element>(pool_, plugin::page_table(call.step, pool_.group, sequence), head,
                            scratch)
        .run(std::span(queries).first(count), vectors);
  }

  const KvPool& pool_;
  tenon_attention_attributes op_;
  uint32_t group_;
  uint32_t threads_;
};

template <template <class> class KernelClass, class... Args>
KernelPointer for_pool(const tenon_node& node, const Args&... args) {
  const auto& pool = plugin::from_handle<KvPool>(node.pool);
  if (pool.is_f16) return std::make_unique<KernelClass<F16>>(pool, args...);
  return std::make_unique<KernelClass<float>>(pool, args...);
}

}  // namespace

KernelPointer make_kv_write(const tenon_node& node, const tenon_limits& /*limits*/,
                            KernelContext& /*context*/) {
  return for_pool<KvWrite>(node);
}

KernelPointer make_attention(const tenon_node& node, const tenon_limits& /*limits*/,
                             KernelContext& context) {
  return for_pool<Attention>(node, plugin::attributes_of<tenon_attention_attributes>(node),
                             context.threads);
}

}  // namespace tenon::cpu
