// The definition of the ops that make each row from one row, with no matrix and no state.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels.hpp"

namespace tenon::reference {

// x: [rows, columns] -> y: [outputs, columns]
KernelPointer select_rows(const tenon_node& /*node*/, const tenon_limits& /*limits*/,
                          uint32_t /*threads*/) {
  return for_each_row([](const Call& call, uint32_t row) {
    const Rows& x = call.inputs[0];
    std::copy_n(x[call.step.output_rows[row]], x.columns, call.outputs[0][row]);
  });
}

// x and the supplied rows: [rows, columns] -> y: [rows, columns]
KernelPointer supply_rows(const tenon_node& node, const tenon_limits& /*limits*/,
                          uint32_t /*threads*/) {
  const bool adds = attributes_of<tenon_supply_rows_attributes>(node).mode == TENON_SUPPLY_ADDS;
  return for_each_row([=, rows = node.inputs[0].rows](const Call& call, uint32_t row) {
    const bool is_supplied = call.step.supplied[plugin::step_row(call.step, rows, row)] != 0;
    const float* x = call.inputs[0][row];
    const float* supplied = call.inputs[1][row];
    for (uint32_t i = 0; i < call.inputs[0].columns; ++i) {
      call.outputs[0][row][i] = !is_supplied ? x[i] : adds ? x[i] + supplied[i] : supplied[i];
    }
  });
}

// x: [rows, columns] -> y: [rows, 2]
KernelPointer argmax(const tenon_node& /*node*/, const tenon_limits& /*limits*/,
                     uint32_t /*threads*/) {
  return for_each_row([](const Call& call, uint32_t row) {
    const float* x = call.inputs[0][row];
    uint32_t best = 0;
    for (uint32_t i = 1; i < call.inputs[0].columns; ++i) {
      if (ranks_above(x, i, best)) best = i;
    }
    call.outputs[0][row][0] = static_cast<float>(best);
    call.outputs[0][row][1] = x[best];
  });
}

// x: [rows, runs * width], gain and bias: [width] -> y: [rows, runs * width]
KernelPointer norm(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t /*threads*/) {
  const auto op = attributes_of<tenon_norm_attributes>(node);
  const float* gain = vector_of(node, 0);
  const float* bias = vector_of(node, 1);
  return for_each_row([=](const Call& call, uint32_t row) {
    for (uint32_t first = 0; first < call.inputs[0].columns; first += op.width) {
      const float* x = call.inputs[0][row] + first;
      float* y = call.outputs[0][row] + first;

      double mean = 0;
      if (op.kind == TENON_NORM_LAYER) {
        for (uint32_t i = 0; i < op.width; ++i) mean += x[i];
        mean /= op.width;
      }
      double squares = 0;
      for (uint32_t i = 0; i < op.width; ++i) squares += (x[i] - mean) * (x[i] - mean);
      const double deviation = op.kind == TENON_NORM_L2_CLIP
                                   ? std::max(std::sqrt(squares) + op.epsilon, 1.0)
                                   : std::sqrt(squares / op.width + op.epsilon);

      for (uint32_t i = 0; i < op.width; ++i) {
        y[i] = static_cast<float>((x[i] - mean) / deviation * gain[i] + (bias ? bias[i] : 0.0));
      }
    }
  });
}

double activate(const tenon_activation_attributes& op, double x, double factor) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  const double limit = op.limit;
  switch (op.function) {
    case TENON_ACTIVATION_SILU: return x * sigmoid(x) * factor;
    case TENON_ACTIVATION_GELU_TANH:
      return x / 2 * (1 + std::tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x))) * factor;
    case TENON_ACTIVATION_GELU_ERF: return x / 2 * std::erfc(-x / sqrt2) * factor;
    case TENON_ACTIVATION_SIGMOID: return sigmoid(x) * factor;
    case TENON_ACTIVATION_SOFT_CAP: return limit * std::tanh(x / limit) * factor;
    case TENON_ACTIVATION_CLAMP: return std::clamp(x, -limit, limit) * factor;
    case TENON_ACTIVATION_CLIP: return std::clamp<double>(x, op.slope, limit) * factor;
    case TENON_ACTIVATION_RELU_SQUARED: return (x < 0 ? 0 : x * x) * factor;
    case TENON_ACTIVATION_CLAMPED_SILU:
      x = std::min(x, limit);
      return x * sigmoid(x) * std::clamp(factor, -limit, limit);
    case TENON_ACTIVATION_CAPPED_SWIGLU:
      return limit * std::tanh(x / limit) * sigmoid(x) * op.slope * std::tanh(factor / op.slope);
    case TENON_ACTIVATION_SIGNED_SQRT:
      return (x == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(x), limit)), x)) * factor;
    default:  // TENON_ACTIVATION_CLAMPED_SWIGLU
      x = std::min(x, limit);
      return x * sigmoid(op.slope * x) * (std::clamp(factor, -limit, limit) + 1);
  }
}

// x and the optional factor: [rows, columns] -> y: [rows, columns]
KernelPointer activation(const tenon_node& node, const tenon_limits& /*limits*/,
                         uint32_t /*threads*/) {
  const auto op = attributes_of<tenon_activation_attributes>(node);
  return for_each_row([op](const Call& call, uint32_t row) {
    for (uint32_t i = 0; i < call.inputs[0].columns; ++i) {
      const double factor = call.inputs.size() == 2 ? call.inputs[1][row][i] : 1.0;
      call.outputs[0][row][i] = static_cast<float>(activate(op, call.inputs[0][row][i], factor));
    }
  });
}

// a and b: [rows, columns] -> y: [rows, columns]
KernelPointer add(const tenon_node& /*node*/, const tenon_limits& /*limits*/,
                  uint32_t /*threads*/) {
  return for_each_row([](const Call& call, uint32_t row) {
    for (uint32_t i = 0; i < call.inputs[0].columns; ++i) {
      call.outputs[0][row][i] = call.inputs[0][row][i] + call.inputs[1][row][i];
    }
  });
}

// x: [rows, columns], the factor: [rows, columns or 1], or as a weight [columns or 1] -> y: as x
KernelPointer mul(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t /*threads*/) {
  const float* vector = node.weight_count == 1 ? vector_of(node, 0) : nullptr;
  const uint32_t width = vector != nullptr ? node.weight_descs[0]->columns : node.inputs[1].columns;
  const uint32_t run = node.inputs[0].columns / width;
  return for_each_row([=](const Call& call, uint32_t row) {
    const float* factor = vector != nullptr ? vector : call.inputs[1][row];
    for (uint32_t i = 0; i < call.inputs[0].columns; ++i) {
      call.outputs[0][row][i] = call.inputs[0][row][i] * factor[i / run];
    }
  });
}

// x: [rows, heads * head_dim], frequencies and axes: [pairs] -> y: [rows, heads * head_dim]
KernelPointer rope(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t /*threads*/) {
  const auto op = attributes_of<tenon_rope_attributes>(node);
  const float* frequencies = vector_of(node, 0);
  const float* axes = node.weight_count == 2 ? vector_of(node, 1) : nullptr;
  const uint32_t pairs = node.weight_descs[0]->columns;
  const uint32_t stride = plugin::rope_stride(node);
  return for_each_row([=, rows = node.inputs[0].rows](const Call& call, uint32_t row) {
    const uint32_t in_step = plugin::step_row(call.step, rows, row);
    const uint32_t columns = call.inputs[0].columns;
    const float* x = call.inputs[0][row];
    float* y = call.outputs[0][row];
    std::copy_n(x, columns, y);
    for (uint32_t pair = 0; pair < pairs; ++pair) {
      const uint32_t position =
          plugin::rope_position(call.step, in_step, axes, pair) / stride * stride;
      // The angle is rounded to f32, because that is how models are trained.
      const double angle = static_cast<float>(position) * frequencies[pair];
      const double cos = op.scale * std::cos(angle);
      const double sin = op.scale * std::sin(angle);
      for (uint32_t head = 0; head < columns; head += op.head_dim) {
        const uint32_t a = head + (op.pairing == TENON_ROPE_ADJACENT ? 2 * pair : pair);
        const uint32_t b = a + (op.pairing == TENON_ROPE_ADJACENT ? 1 : pairs);
        y[a] = static_cast<float>(x[a] * cos - x[b] * sin);
        y[b] = static_cast<float>(x[b] * cos + x[a] * sin);
      }
    }
  });
}

}  // namespace tenon::reference
