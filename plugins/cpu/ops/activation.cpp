#include "ops/activation.hpp"

#include <tenon/plugin/node.hpp>

#include "math.hpp"
#include "ops/row_kernel.hpp"

namespace tenon::cpu {

void activate(const tenon_activation_attributes& op, const float* x, const float* factor, float* y,
              size_t count) {
  const auto apply = [=](const auto& function) {
    for_each_vector(count, [&](size_t at, auto size) {
      const Floats gated = factor != nullptr ? load(factor + at, size) : splat(1.0F);
      store(y + at, function(load(x + at, size), gated), size);
    });
  };
  const float limit = op.limit;
  const float slope = op.slope;
  switch (op.function) {
    case TENON_ACTIVATION_SILU: return apply([](Floats a, Floats b) { return silu(a) * b; });
    case TENON_ACTIVATION_GELU_TANH:
      return apply([](Floats a, Floats b) { return gelu_tanh(a) * b; });
    case TENON_ACTIVATION_GELU_ERF:
      return apply([](Floats a, Floats b) { return gelu_erf(a) * b; });
    case TENON_ACTIVATION_SIGMOID: return apply([](Floats a, Floats b) { return sigmoid(a) * b; });
    case TENON_ACTIVATION_SOFT_CAP:
      return apply([=](Floats a, Floats b) { return soft_cap(a, limit) * b; });
    case TENON_ACTIVATION_CLAMP:
      return apply([=](Floats a, Floats b) { return clamp(a, limit) * b; });
    case TENON_ACTIVATION_CLIP:
      return apply([=](Floats a, Floats b) { return clamp(a, slope, limit) * b; });
    case TENON_ACTIVATION_RELU_SQUARED:
      return apply([](Floats a, Floats b) {
        const Floats rectified = at_most(-a, 0);
        return rectified * rectified * b;
      });
    case TENON_ACTIVATION_CLAMPED_SILU:
      return apply([=](Floats a, Floats b) { return silu(at_most(a, limit)) * clamp(b, limit); });
    case TENON_ACTIVATION_CAPPED_SWIGLU:
      return apply(
          [=](Floats a, Floats b) { return soft_cap(a, limit) * sigmoid(a) * soft_cap(b, slope); });
    case TENON_ACTIVATION_SIGNED_SQRT:
      return apply([=](Floats a, Floats b) {
        const Floats root = sqrt(-at_most(-abs(a), -limit));
        return (a == 0 ? Floats{} : a < 0 ? -root : root) * b;
      });
    default:  // TENON_ACTIVATION_CLAMPED_SWIGLU
      return apply([=](Floats a, Floats b) {
        const Floats gate = at_most(a, limit);
        return gate / (1.0F + exp(gate * -slope)) * (clamp(b, limit) + 1.0F);
      });
  }
}

KernelPointer make_activation(const tenon_node& node, const tenon_limits& /*limits*/,
                              KernelContext& /*context*/) {
  const auto op = plugin::attributes_of<tenon_activation_attributes>(node);
  const auto division = by_column(node.outputs[0].columns, max_repeated_costly);
  return for_each_part(division, [op](const plugin::Call& call, plugin::RowPart part) {
    const float* x = start_of(part, call.inputs[0]);
    const float* factor = call.inputs.size() == 2 ? start_of(part, call.inputs[1]) : nullptr;
    activate(op, x, factor, start_of(part, call.outputs[0]), part.columns());
  });
}

}  // namespace tenon::cpu
