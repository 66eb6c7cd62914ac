// The ops in which each output row comes from one input row, or from none.

#include <algorithm>
#include <cmath>
#include <utility>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "math.hpp"
#include "matrix.hpp"
#include "ops/kernels.hpp"

namespace tenon::cpu {
namespace {

using plugin::attributes_of;
using plugin::Call;

/// A kernel that calls `body(call, row)` for each output row.
template <class Body>
KernelPointer for_each_row(Body body) {
  class RowKernel final : public plugin::Kernel {
   public:
    explicit RowKernel(Body work) : body_(std::move(work)) {}
    void run(const Call& call) const noexcept override {
      for (const uint32_t row : call.share(call.outputs[0].count)) body_(call, row);
    }

   private:
    Body body_;
  };
  return std::make_unique<RowKernel>(std::move(body));
}

/// A kernel for y = function(a, b), by element. With one input, b is a.
template <class Function>
KernelPointer for_each_element(Function function) {
  return for_each_row([function](const Call& call, uint32_t row) {
    const float* a = call.inputs.front()[row];
    const float* b = call.inputs.back()[row];
    float* y = call.outputs[0][row];
    for_each_vector(call.outputs[0].columns, [&](size_t at, auto size) {
      store(y + at, function(load(a + at, size), load(b + at, size)), size);
    });
  });
}

template <Floats (*Function)(Floats)>
KernelPointer activation(bool gated) {
  if (gated) return for_each_element([](Floats x, Floats factor) { return Function(x) * factor; });
  return for_each_element([](Floats x, Floats /*same*/) { return Function(x); });
}

void normalize(const tenon_norm_attributes& op, const float* gain, const float* bias,
               const float* x, float* y) {
  const auto width = static_cast<float>(op.width);
  if (op.kind == TENON_NORM_LAYER) {
    const float mean = sum_of(x, op.width) / width;
    for_each_vector(op.width,
                    [&](size_t at, auto size) { store(y + at, load(x + at, size) - mean, size); });
    x = y;
  }
  const float scale = 1 / std::sqrt(sum_of_squares(x, op.width) / width + op.epsilon);
  for_each_vector(op.width, [&](size_t at, auto size) {
    const Floats scaled = load(x + at, size) * scale * load(gain + at, size);
    store(y + at, bias != nullptr ? scaled + load(bias + at, size) : scaled, size);
  });
}

}  // namespace

KernelPointer make_embed(const tenon_node& node, const tenon_limits& /*limits*/,
                         KernelContext& /*context*/) {
  const bool by_token = attributes_of<tenon_embed_attributes>(node).index == TENON_EMBED_BY_TOKEN;
  const auto* table = plugin::weight_of<Matrix>(node, 0);
  return for_each_row([=](const Call& call, uint32_t row) {
    const uint32_t* indices = by_token ? call.step.tokens : call.step.positions;
    table->decode_row(indices[row], call.outputs[0][row]);
  });
}

KernelPointer make_select_rows(const tenon_node& /*node*/, const tenon_limits& /*limits*/,
                               KernelContext& /*context*/) {
  return for_each_row([](const Call& call, uint32_t row) {
    const plugin::Rows& x = call.inputs[0];
    std::copy_n(x[call.step.output_rows[row]], x.columns, call.outputs[0][row]);
  });
}

KernelPointer make_norm(const tenon_node& node, const tenon_limits& /*limits*/,
                        KernelContext& /*context*/) {
  const auto op = attributes_of<tenon_norm_attributes>(node);
  const float* gain = plugin::vector_of(node, 0);
  const float* bias = plugin::vector_of(node, 1);
  return for_each_row([=](const Call& call, uint32_t row) {
    for (uint32_t first = 0; first < call.inputs[0].columns; first += op.width) {
      normalize(op, gain, bias, call.inputs[0][row] + first, call.outputs[0][row] + first);
    }
  });
}

KernelPointer make_activation(const tenon_node& node, const tenon_limits& /*limits*/,
                              KernelContext& /*context*/) {
  const bool gated = node.input_count == 2;
  const auto op = attributes_of<tenon_activation_attributes>(node);
  return op.function == TENON_ACTIVATION_SILU ? activation<silu>(gated)
                                              : activation<gelu_tanh>(gated);
}

KernelPointer make_add(const tenon_node& /*node*/, const tenon_limits& /*limits*/,
                       KernelContext& /*context*/) {
  return for_each_element([](Floats a, Floats b) { return a + b; });
}

}  // namespace tenon::cpu
