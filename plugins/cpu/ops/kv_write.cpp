// Writes the paged KV cache, or a latent cache.

#include <tenon/plugin/node.hpp>

#include "kv/latent_cache.hpp"
#include "ops/pool_kernel.hpp"

namespace tenon::cpu {
namespace {

using plugin::Call;

template <KvLayout Layout>
class KvWriteKernel final : public plugin::Kernel {
 public:
  KvWriteKernel(const Layout& layout, const PagedKvCache& pool) : layout_(layout), pool_(pool) {}

  /// Divided by KV head, as attention is, so that a thread reads back from its own CPU cache.
  void run(const Call& call) const noexcept override {
    const uint32_t rows = call.step.row_count;
    for (const uint32_t item : call.share(pool_.heads * rows))
      write(call, item / rows, item % rows);
  }

 private:
  /// The tokens of a page share cache lines, and even bytes, so the page's first row writes them
  /// all.
  void write(const Call& call, uint32_t head, uint32_t row) const {
    const tenon_step& step = call.step;
    const uint32_t sequence = plugin::sequence_of(step, row);
    uint32_t slot = step.positions[row] % page_tokens;
    if (slot != 0 && row != step.row_offsets[sequence]) return;

    const uint32_t page =
        plugin::page_table(step, pool_.group, sequence)[step.positions[row] / page_tokens];
    const size_t column = size_t{head} * pool_.head_dim;
    const uint32_t end = step.row_offsets[sequence + 1];
    // A key is a column, so it is written to every cache line of its page's keys.
    for (size_t at = 0; at < layout_.bytes().keys; at += cache_line)
      prefetch<cache_line>(pool_.keys(page, head), at);
    for (; slot < page_tokens && row < end; ++slot, ++row) {
      if (const uint32_t later = row + 4; later < end) {
        prefetch_floats(call.inputs[0][later] + column, pool_.head_dim);
        prefetch_floats(call.inputs[1][later] + column, pool_.head_dim);
      }
      layout_.write(pool_.keys(page, head), pool_.values(page, head), slot,
                    call.inputs[0][row] + column, call.inputs[1][row] + column);
    }
  }

  Layout layout_;
  const PagedKvCache& pool_;
};

class LatentWriteKernel final : public plugin::Kernel {
 public:
  explicit LatentWriteKernel(const LatentCache& pool) : pool_(pool) {}

  void run(const Call& call) const noexcept override {
    const plugin::LatentShape& shape = pool_.shape;
    for (const uint32_t row : call.share(call.step.row_count)) {
      const uint32_t position = call.step.positions[row];
      if (!shape.ends_entry(position)) continue;
      for (uint32_t head = 0; head < shape.heads; ++head) {
        pool_.write(plugin::page_table_of(call.step, pool_.group, row), position / shape.stride,
                    head, call.inputs[0][row] + size_t{head} * shape.head_dim);
      }
    }
  }

 private:
  const LatentCache& pool_;
};

}  // namespace

KernelPointer make_kv_write(const tenon_node& node, const tenon_limits& /*limits*/,
                            KernelContext& /*context*/) {
  return for_pool<KvWriteKernel>(node);
}

KernelPointer make_latent_write(const tenon_node& node, const tenon_limits& /*limits*/,
                                KernelContext& /*context*/) {
  return std::make_unique<LatentWriteKernel>(plugin::from_handle<LatentCache>(node.pool));
}

}  // namespace tenon::cpu
