// The indexer of sparse attention. The team scores the entries of a few rows together, and then
// each thread selects the top k of one.

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "kv/latent_cache.hpp"
#include "ops/kernels.hpp"
#include "ops/latent_scores.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

/// An integer that ranks as the score does: NaN is the largest, and the zeros are equal.
uint32_t rank_key(float score) {
  if (std::isnan(score)) return UINT32_MAX;
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

/// Radix select: finds the k-th largest key a byte at a time. Lists the larger ones, and the first
/// of the equal ones, by index.
void select_largest(std::span<const uint32_t> keys, std::span<float> selection) {
  uint32_t threshold = 0;
  size_t equals = selection.size();
  for (int shift = 24; shift >= 0; shift -= 8) {
    std::array<uint32_t, 256> counts{};
    for (const uint32_t key : keys) {
      counts[key >> shift & 255] += (key ^ threshold) >> shift < 256 ? 1 : 0;
    }
    uint32_t byte = 255;
    for (; counts[byte] < equals; --byte) equals -= counts[byte];
    threshold |= byte << shift;
  }
  float* next = selection.data();
  for (size_t i = 0; i < keys.size(); ++i) {
    if (keys[i] < threshold || (keys[i] == threshold && equals == 0)) continue;
    if (keys[i] == threshold) --equals;
    *next++ = static_cast<float>(i);
  }
}

class IndexerKernel final : public RegionKernel {
  using Call = plugin::Call;

  static constexpr uint32_t task_entries = 8 * latent_block_entries;
  static constexpr uint32_t max_wave_rows = 16;

 public:
  IndexerKernel(const tenon_node& node, const tenon_limits& limits, uint32_t threads)
      : RegionKernel(threads),
        pool_(plugin::from_handle<LatentCache>(node.pool)),
        rows_(node.inputs[0].rows),
        top_k_(node.outputs[0].columns),
        dim_(pool_.shape.head_dim),
        heads_(node.inputs[0].columns / dim_),
        max_entries_(pool_.shape.entries_through(limits.context - 1)),
        wave_rows_(std::clamp(plugin::max_rows(node.inputs[0], limits), 1U, max_wave_rows)),
        queries_(per_thread<float>(round_up(heads_, tile_heads) * (dim_ + 1))),
        block_(per_thread<float>(latent_block_entries * decoded_stride(dim_))),
        keys_(shared<uint32_t>(wave_rows_ * max_entries_)) {}

  void run(const Call& call) const noexcept override {
    const uint32_t rows = call.inputs[0].count;
    for (uint32_t first = 0; first < rows; first += wave_rows_) {
      const uint32_t count = std::min(wave_rows_, rows - first);
      uint32_t most = 0;
      for (uint32_t row = first; row < first + count; ++row)
        most = std::max(most, entries_of(call, row));
      const bool must_score = most > top_k_;
      if (must_score) {
        score_wave(call, first, count, divide_up(most, task_entries));
        call.barrier();
      }
      for (const uint32_t i : call.share(count)) select(call, first + i);
      if (must_score && first + count < rows) {
        call.rewind();
        call.barrier();
      }
    }
  }

 private:
  uint32_t entries_of(const Call& call, uint32_t row) const {
    return pool_.shape.entries_through(
        call.step.positions[plugin::step_row(call.step, rows_, row)]);
  }
  uint32_t* keys_of(const Call& call, uint32_t row) const {
    return keys_.in(call) + row % wave_rows_ * max_entries_;
  }
  float* weights_of(const Call& call) const {
    return queries_.in(call) + round_up(heads_, tile_heads) * dim_;
  }

  void score_wave(const Call& call, uint32_t first_row, uint32_t rows, uint32_t row_tasks) const {
    uint32_t loaded = UINT32_MAX;
    call.distribute(rows * row_tasks, [&](uint32_t item) {
      const uint32_t row = first_row + item / row_tasks;
      const uint32_t entries = entries_of(call, row);
      const uint32_t first = item % row_tasks * task_entries;
      if (entries <= top_k_ || first >= entries) return;
      if (std::exchange(loaded, row) != row) load_queries(call, row);
      const uint32_t end = std::min(entries, first + task_entries);
      for (uint32_t at = first; at < end; at += latent_block_entries)
        score_block(call, row, at, std::min<size_t>(latent_block_entries, end - at));
    });
  }

  void load_queries(const Call& call, uint32_t row) const {
    transpose_queries(call.inputs[0][row], heads_, dim_, 1, queries_.in(call));
    float* weights = weights_of(call);
    std::fill_n(weights, round_up(heads_, tile_heads), 1.0F);
    if (call.inputs.size() == 2) std::copy_n(call.inputs[1][row], heads_, weights);
  }

  void score_block(const Call& call, uint32_t row, uint32_t first, size_t count) const {
    const uint32_t* block_table =
        plugin::page_table_of(call.step, pool_.group, plugin::step_row(call.step, rows_, row));
    float* block = block_.in(call);
    const size_t stride = decoded_stride(dim_);
    for (size_t i = 0; i < count; ++i) pool_.read(block_table, first + i, 0, block + i * stride);

    alignas(cache_line) float matches[latent_block_entries * tile_heads];
    alignas(cache_line) float sums[latent_block_entries * tile_heads] = {};
    for (size_t head = 0; head < heads_; head += tile_heads) {
      score_entries(block, count, stride, queries_.in(call) + head * dim_, dim_, matches);
      for (size_t at = 0; at < count * tile_heads; at += lanes) {
        const Floats weights = load(weights_of(call) + head + at % tile_heads);
        store(sums + at, fma(weights, -at_most(-load(matches + at), 0), load(sums + at)));
      }
    }
    uint32_t* keys = keys_of(call, row) + first;
    for (size_t i = 0; i < count; ++i)
      keys[i] = rank_key(sum_of(sums + i * tile_heads, tile_heads));
  }

  void select(const Call& call, uint32_t row) const {
    const uint32_t entries = entries_of(call, row);
    float* selection = call.outputs[0][row];
    if (entries > top_k_) return select_largest({keys_of(call, row), entries}, {selection, top_k_});
    for (uint32_t i = 0; i < top_k_; ++i) selection[i] = i < entries ? static_cast<float>(i) : -1;
  }

  const LatentCache& pool_;
  uint32_t rows_;  ///< A TENON_ROWS_ constant.
  uint32_t top_k_;
  size_t dim_;
  size_t heads_;
  size_t max_entries_;
  uint32_t wave_rows_;
  Region<float> queries_;  ///< Transposed, and then the weight of each head.
  Region<float> block_;
  Region<uint32_t> keys_;  ///< [row of the wave, entry]
};

}  // namespace

KernelPointer make_indexer(const tenon_node& node, const tenon_limits& limits,
                           KernelContext& context) {
  return std::make_unique<IndexerKernel>(node, limits, context.threads);
}

}  // namespace tenon::cpu
