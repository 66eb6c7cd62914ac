// The definition of the ops with weight matrices: embedding lookup, matmul and LoRA.

#include <algorithm>
#include <vector>

#include "kernels.hpp"

namespace tenon::reference {

// table: [entries, columns] -> y: [rows, columns]
KernelPointer embed(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t /*threads*/) {
  const bool by_token = attributes_of<tenon_embed_attributes>(node).index == TENON_EMBED_BY_TOKEN;
  return for_each_row(
      [by_token, table = weight_of<PlainWeight>(node, 0)](const Call& call, uint32_t row) {
        const uint32_t* indices = by_token ? call.step.tokens : call.step.positions;
        table->decode_row(indices[row], call.outputs[0][row]);
      });
}

// x: [rows, columns], each matrix: [n, columns], each bias: [n] -> each y: [rows, n]
KernelPointer linear(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t threads) {
  std::vector<Projection> projections;
  projections.reserve(node.output_count);
  for (uint32_t i = 0; i < node.output_count; ++i) {
    projections.push_back(Projection::of(node, 2 * i));
  }
  const auto body = [projections](const Call& call, float* weights) {
    const Rows& x = call.inputs[0];
    for (size_t i = 0; i < projections.size(); ++i) {
      const auto [matrix, bias, scale] = projections[i];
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

// x: [rows, heads * columns], each matrix: [n, columns], each bias: [n] -> y: [rows, heads * n]
KernelPointer linear_by_head(const tenon_node& node, const tenon_limits& /*limits*/,
                             uint32_t threads) {
  std::vector<Projection> heads;
  for (uint32_t i = 0; i < node.weight_count; i += 2) heads.push_back(Projection::of(node, i));
  const uint32_t inputs = node.weight_descs[0]->columns;
  const uint32_t outputs = node.weight_descs[0]->rows;
  return kernel_with<float>(inputs, threads, [=](const Call& call, float* decoded) {
    for (const uint32_t n : call.share(call.outputs[0].columns)) {
      const uint32_t head = n / outputs;
      for (uint32_t row = 0; row < call.inputs[0].count; ++row) {
        const float* x = call.inputs[0][row] + head * inputs;
        call.outputs[0][row][n] = static_cast<float>(heads[head].column(n % outputs, x, decoded));
      }
    }
  });
}

// x: [rows, columns], base: [rows, n], each down: [rank, columns], each up: [n, rank]
// -> y: [rows, n]
KernelPointer lora(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t threads) {
  struct Adapter {
    Projection down;
    Projection up;
  };
  std::vector<Adapter> adapters(1);  // Adapter 0 is none.
  uint32_t max_rank = 0;
  for (uint32_t i = 0; i < node.weight_count; i += 2) {
    const auto* up = weight_of<PlainWeight>(node, i + 1);
    adapters.push_back({{weight_of<PlainWeight>(node, i)}, {up}});
    if (up != nullptr) max_rank = std::max(max_rank, up->columns());
  }
  const auto body = [=, rows = node.inputs[0].rows](const Call& call, double* hidden) {
    auto* decoded = reinterpret_cast<float*>(hidden + max_rank);
    for (const uint32_t row : call.share(call.outputs[0].count)) {
      const float* base = call.inputs[1][row];
      float* y = call.outputs[0][row];
      const uint32_t chosen = plugin::adapter_of(call.step, rows, row);
      if (chosen >= adapters.size() || adapters[chosen].up.matrix == nullptr) {
        std::copy_n(base, call.outputs[0].columns, y);
        continue;
      }
      const auto& [down, up] = adapters[chosen];
      for (uint32_t i = 0; i < up.matrix->columns(); ++i) {
        hidden[i] = down.column(i, call.inputs[0][row], decoded);
      }
      for (uint32_t n = 0; n < call.outputs[0].columns; ++n) {
        y[n] = static_cast<float>(base[n] + up.column(n, hidden, decoded));
      }
    }
  };
  return kernel_with<double>(size_t{max_rank} * 2 + node.inputs[0].columns, threads, body);
}

}  // namespace tenon::reference
