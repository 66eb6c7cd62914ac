#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "math.hpp"
#include "ops/kernels.hpp"

namespace tenon::cpu {

/// Each row's cosines and sines. Every layer needs the same ones, so the first to ask computes
/// them.
class RotationTable {
 public:
  RotationTable(std::span<const float> frequencies, float scale, uint32_t rows)
      : frequencies_(frequencies),
        scale_(scale),
        positions_(rows, UINT32_MAX),
        values_(2 * frequencies.size() * rows) {}

  bool serves(std::span<const float> frequencies, float scale, uint32_t rows) const {
    return frequencies.data() == frequencies_.data() && scale == scale_ &&
           rows <= positions_.size();
  }

  size_t pairs() const { return frequencies_.size(); }

  /// The cosines, followed by the sines. One thread at a time may ask for a row.
  const float* rotation(uint32_t row, uint32_t position) {
    float* values = &values_[2 * pairs() * row];
    if (std::exchange(positions_[row], position) == position) return values;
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
  std::vector<uint32_t> positions_;
  std::vector<float> values_;
};

namespace {

template <bool Adjacent>
void rotate(const float* __restrict x, const float* __restrict rotation, size_t pairs,
            float* __restrict y) {
  for (size_t pair = 0; pair < pairs; ++pair) {
    const size_t a = Adjacent ? 2 * pair : pair;
    const size_t b = Adjacent ? a + 1 : a + pairs;
    const float cos = rotation[pair];
    const float sin = rotation[pairs + pair];
    y[a] = std::fma(x[a], cos, -(x[b] * sin));
    y[b] = std::fma(x[b], cos, x[a] * sin);
  }
}

class Rope final : public plugin::Kernel {
 public:
  Rope(const tenon_rope_attributes& op, uint32_t rows, std::shared_ptr<RotationTable> table)
      : rows_(rows),
        head_dim_(op.head_dim),
        rotate_(op.pairing == TENON_ROPE_ADJACENT ? rotate<true> : rotate<false>),
        table_(std::move(table)) {}

  void run(const plugin::Call& call) const noexcept override {
    const size_t pairs = table_->pairs();
    for (const uint32_t row : call.share(call.inputs[0].count)) {
      const uint32_t in_step = plugin::step_row(call.step, rows_, row);
      const float* rotation = table_->rotation(in_step, call.step.positions[in_step]);
      for (uint32_t head = 0; head < call.inputs[0].columns; head += head_dim_) {
        const float* x = call.inputs[0][row] + head;
        float* y = call.outputs[0][row] + head;
        rotate_(x, rotation, pairs, y);
        std::copy(x + 2 * pairs, x + head_dim_, y + 2 * pairs);
      }
    }
  }

 private:
  uint32_t rows_;  ///< A TENON_ROWS_ constant.
  uint32_t head_dim_;
  decltype(&rotate<true>) rotate_;
  std::shared_ptr<RotationTable> table_;
};

}  // namespace

KernelPointer make_rope(const tenon_node& node, const tenon_limits& limits,
                        KernelContext& context) {
  const auto op = plugin::attributes_of<tenon_rope_attributes>(node);
  const std::span frequencies(plugin::vector_of(node, 0), node.weight_descs[0]->columns);
  // A table dies with its last plan, so it cannot outlive the weight that identifies it.
  for (const std::weak_ptr<RotationTable>& known : context.rotation_tables) {
    std::shared_ptr<RotationTable> table = known.lock();
    if (table && table->serves(frequencies, op.scale, limits.rows)) {
      return std::make_unique<Rope>(op, node.inputs[0].rows, std::move(table));
    }
  }
  auto table = std::make_shared<RotationTable>(frequencies, op.scale, limits.rows);
  context.rotation_tables.push_back(table);
  return std::make_unique<Rope>(op, node.inputs[0].rows, std::move(table));
}

}  // namespace tenon::cpu
