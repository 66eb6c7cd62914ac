// Rotary position embedding (RoPE).

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "math.hpp"
#include "ops/row_kernel.hpp"

namespace tenon::cpu {

/// The cosines and sines of each thread's rows. Every layer needs the same ones, so a thread
/// computes them when it first asks in a step.
class CosSinCache {
 public:
  CosSinCache(std::span<const float> frequencies, float scale, uint32_t rows, uint32_t threads)
      : frequencies_(frequencies),
        scale_(scale),
        own_rows_(divide_up(rows, threads) + 1),  // A share may begin and end inside a row.
        positions_(threads * own_rows_, UINT32_MAX),
        values_(2 * pairs() * positions_.size()) {}

  bool serves(std::span<const float> frequencies, float scale) const {
    return frequencies.data() == frequencies_.data() && scale == scale_;
  }

  size_t pairs() const { return frequencies_.size(); }

  /// A position's cosines, followed by its sines. They are valid until that thread's next call.
  const float* rotation(uint32_t member, uint32_t row, uint32_t position) {
    const size_t entry = member * own_rows_ + row % own_rows_;
    float* values = &values_[2 * pairs() * entry];
    if (positions_[entry] == position) return values;
    positions_[entry] = position;
    for (size_t pair = 0; pair < pairs(); ++pair) {
      const auto [sin, cos] = sin_cos(static_cast<float>(position) * frequencies_[pair]);
      values[pair] = static_cast<float>(cos * scale_);
      values[pairs() + pair] = static_cast<float>(sin * scale_);
    }
    return values;
  }

 private:
  std::span<const float> frequencies_;
  float scale_;
  size_t own_rows_;
  std::vector<uint32_t> positions_;
  std::vector<float> values_;
};

namespace {

template <bool Interleaved>
void rotate(const float* __restrict x, const float* __restrict rotation, size_t pairs,
            float* __restrict y) {
  for (size_t pair = 0; pair < pairs; ++pair) {
    const size_t a = Interleaved ? 2 * pair : pair;
    const size_t b = Interleaved ? a + 1 : a + pairs;
    const float cos = rotation[pair];
    const float sin = rotation[pairs + pair];
    y[a] = std::fma(x[a], cos, -(x[b] * sin));
    y[b] = std::fma(x[b], cos, x[a] * sin);
  }
}

/// Shares a cache among layers. It is freed with its last plan, so it cannot outlive the weight
/// whose address identifies it.
std::shared_ptr<CosSinCache> cache_for(std::span<const float> frequencies, float scale,
                                       uint32_t rows, KernelContext& context) {
  for (const std::weak_ptr<CosSinCache>& known : context.cos_sin_caches) {
    std::shared_ptr<CosSinCache> cache = known.lock();
    if (cache && cache->serves(frequencies, scale)) return cache;
  }
  auto cache = std::make_shared<CosSinCache>(frequencies, scale, rows, context.threads);
  context.cos_sin_caches.push_back(cache);
  return cache;
}

}  // namespace

KernelPointer make_rope(const tenon_node& node, const tenon_limits& limits,
                        KernelContext& context) {
  const auto op = plugin::attributes_of<tenon_rope_attributes>(node);
  const std::span frequencies(plugin::vector_of(node, 0), node.weight_descs[0]->columns);
  const auto cache = cache_for(frequencies, op.scale, limits.rows, context);
  const auto rotate_head = op.pairing == TENON_ROPE_ADJACENT ? rotate<true> : rotate<false>;
  const uint32_t rows = node.inputs[0].rows;
  const auto division = by_head(node.inputs[0].columns, op.head_dim);
  return for_each_part(division, [=](const plugin::Call& call, plugin::RowPart part) {
    const uint32_t position = call.step.positions[plugin::step_row(call.step, rows, part.row)];
    const float* rotation = cache->rotation(call.team.index, part.row, position);
    const size_t pairs = cache->pairs();
    for (uint32_t head = 0; head < part.columns(); head += op.head_dim) {
      const float* x = start_of(part, call.inputs[0]) + head;
      float* y = start_of(part, call.outputs[0]) + head;
      rotate_head(x, rotation, pairs, y);
      std::copy(x + 2 * pairs, x + op.head_dim, y + 2 * pairs);
    }
  });
}

}  // namespace tenon::cpu
