// The definition of each op without state: plain loops that compute in f64 and round each output
// once.

#include "ops.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "kernels.hpp"

namespace tenon::reference {
namespace {

// table: [entries, columns] -> y: [rows, columns]
KernelPointer embed(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t /*threads*/) {
  const bool by_token = attributes_of<tenon_embed_attributes>(node).index == TENON_EMBED_BY_TOKEN;
  return for_each_row(
      [by_token, table = weight_of<PlainWeight>(node, 0)](const Call& call, uint32_t row) {
        const uint32_t* indices = by_token ? call.step.tokens : call.step.positions;
        table->decode_row(indices[row], call.outputs[0][row]);
      });
}

// x: [rows, columns] -> y: [outputs, columns]
KernelPointer select_rows(const tenon_node& /*node*/, const tenon_limits& /*limits*/,
                          uint32_t /*threads*/) {
  return for_each_row([](const Call& call, uint32_t row) {
    const Rows& x = call.inputs[0];
    std::copy_n(x[call.step.output_rows[row]], x.columns, call.outputs[0][row]);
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
      const double deviation = std::sqrt(squares / op.width + op.epsilon);

      for (uint32_t i = 0; i < op.width; ++i) {
        y[i] = static_cast<float>((x[i] - mean) / deviation * gain[i] + (bias ? bias[i] : 0.0));
      }
    }
  });
}

// x: [rows, columns], each matrix: [n, columns], each bias: [n] -> each y: [rows, n]
KernelPointer linear(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t threads) {
  std::vector<std::pair<const PlainWeight*, const float*>> products;
  products.reserve(node.output_count);
  for (uint32_t i = 0; i < node.output_count; ++i) {
    products.emplace_back(weight_of<PlainWeight>(node, 2 * i), vector_of(node, 2 * i + 1));
  }
  const auto body = [products](const Call& call, float* weights) {
    const Rows& x = call.inputs[0];
    for (size_t i = 0; i < products.size(); ++i) {
      const auto [matrix, bias] = products[i];
      const Rows& y = call.outputs[i];
      for (const uint32_t n : call.share(y.columns)) {
        matrix->decode_row(n, weights);
        for (uint32_t row = 0; row < x.count; ++row) {
          y[row][n] = static_cast<float>(dot(x[row], weights, x.columns) + (bias ? bias[n] : 0.0));
        }
      }
    }
  };
  return kernel_with<float>(node.inputs[0].columns, threads, body);
}

double silu(double x) { return x / (1 + std::exp(-x)); }

double gelu_tanh(double x) {
  const double root_of_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + std::tanh(root_of_two_over_pi * (x + 0.044715 * x * x * x)));
}

// x and the optional factor: [rows, columns] -> y: [rows, columns]
KernelPointer activation(const tenon_node& node, const tenon_limits& /*limits*/,
                         uint32_t /*threads*/) {
  const auto op = attributes_of<tenon_activation_attributes>(node);
  const auto function = op.function == TENON_ACTIVATION_SILU ? silu : gelu_tanh;
  return for_each_row([function](const Call& call, uint32_t row) {
    for (uint32_t i = 0; i < call.inputs[0].columns; ++i) {
      const double factor = call.inputs.size() == 2 ? call.inputs[1][row][i] : 1.0;
      call.outputs[0][row][i] = static_cast<float>(function(call.inputs[0][row][i]) * factor);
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

// x: [rows, heads * head_dim], frequencies: [pairs] -> y: [rows, heads * head_dim]
KernelPointer rope(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t /*threads*/) {
  const auto op = attributes_of<tenon_rope_attributes>(node);
  const float* frequencies = vector_of(node, 0);
  const uint32_t pairs = node.weight_descs[0]->columns;
  return for_each_row([=](const Call& call, uint32_t row) {
    const uint32_t columns = call.inputs[0].columns;
    const float* x = call.inputs[0][row];
    float* y = call.outputs[0][row];
    std::copy_n(x, columns, y);
    for (uint32_t pair = 0; pair < pairs; ++pair) {
      // The angle is rounded to f32, because that is how models are trained.
      const double angle = static_cast<float>(call.step.positions[row]) * frequencies[pair];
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

}  // namespace

KernelFactory factory_for(std::string_view op) {
  if (op == TENON_OP_EMBED) return embed;
  if (op == TENON_OP_SELECT_ROWS) return select_rows;
  if (op == TENON_OP_NORM) return norm;
  if (op == TENON_OP_LINEAR) return linear;
  if (op == TENON_OP_ACTIVATION) return activation;
  if (op == TENON_OP_ADD) return add;
  if (op == TENON_OP_ROPE) return rope;
  if (op == TENON_OP_KV_WRITE) return kv_write;
  if (op == TENON_OP_ATTENTION) return attention;
  plugin::refuse("no kernel for " + std::string(op));
}

}  // namespace tenon::reference
