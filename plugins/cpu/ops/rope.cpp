// Rotary position embedding (RoPE), on one axis or on three.

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "math.hpp"
#include "ops/row_kernel.hpp"

namespace tenon::cpu {

/// What a node rotates by.
struct Rotations {
  std::span<const float> frequencies;
  const float* axes;  ///< Null without M-RoPE.
  float scale;
  uint32_t stride;

  bool operator==(const Rotations& other) const {
    return frequencies.data() == other.frequencies.data() && axes == other.axes &&
           scale == other.scale && stride == other.stride;
  }
};

/// The cosines and sines of each thread's rows. Every layer needs the same ones, so a thread
/// computes them when it first asks in a step.
class CosSinCache {
  using Place = std::array<uint32_t, TENON_AXES>;

 public:
  CosSinCache(const Rotations& served, uint32_t rows, uint32_t threads)
      : rotations(served),
        own_rows_(divide_up(rows, threads) + 1),  // A share may begin and end inside a row.
        places_(threads * own_rows_, Place{UINT32_MAX}),
        values_(2 * pairs() * places_.size()) {}

  size_t pairs() const { return rotations.frequencies.size(); }

  /// A row's cosines, followed by its sines. They are valid until that thread's next call.
  const float* rotation(const plugin::Call& call, uint32_t row, uint32_t in_step) {
    const auto [frequencies, axes, scale, stride] = rotations;
    Place place{call.step.positions[in_step] / stride};
    if (axes != nullptr) {
      std::copy_n(call.step.coordinates + size_t{in_step} * TENON_AXES, TENON_AXES, place.begin());
    }
    const size_t entry = call.team.index * own_rows_ + row % own_rows_;
    float* values = &values_[2 * pairs() * entry];
    if (std::exchange(places_[entry], place) == place) return values;
    for (size_t pair = 0; pair < pairs(); ++pair) {
      const uint32_t position =
          plugin::rope_position(call.step, in_step, axes, pair) / stride * stride;
      const auto [sin, cos] = sin_cos(static_cast<float>(position) * frequencies[pair]);
      values[pair] = static_cast<float>(cos * scale);
      values[pairs() + pair] = static_cast<float>(sin * scale);
    }
    return values;
  }

  const Rotations rotations;

 private:
  size_t own_rows_;
  std::vector<Place> places_;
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
std::shared_ptr<CosSinCache> cache_for(const Rotations& rotations, uint32_t rows,
                                       KernelContext& context) {
  for (const std::weak_ptr<CosSinCache>& known : context.cos_sin_caches) {
    std::shared_ptr<CosSinCache> cache = known.lock();
    if (cache && cache->rotations == rotations) return cache;
  }
  auto cache = std::make_shared<CosSinCache>(rotations, rows, context.threads);
  context.cos_sin_caches.push_back(cache);
  return cache;
}

}  // namespace

KernelPointer make_rope(const tenon_node& node, const tenon_limits& limits,
                        KernelContext& context) {
  const auto op = plugin::attributes_of<tenon_rope_attributes>(node);
  const std::span frequencies(plugin::vector_of(node, 0), node.weight_descs[0]->columns);
  const float* axes = node.weight_count == 2 ? plugin::vector_of(node, 1) : nullptr;
  const auto cache =
      cache_for({frequencies, axes, op.scale, plugin::rope_stride(node)}, limits.rows, context);
  const auto rotate_head = op.pairing == TENON_ROPE_ADJACENT ? rotate<true> : rotate<false>;
  const uint32_t rows = node.inputs[0].rows;
  const auto division = by_head(node.inputs[0].columns, op.head_dim);
  return for_each_part(division, [=](const plugin::Call& call, plugin::RowPart part) {
    const float* rotation =
        cache->rotation(call, part.row, plugin::step_row(call.step, rows, part.row));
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
