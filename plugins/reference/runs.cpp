// The definition of the ops on the runs of a row: joining, summing, weighting and mixing them.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels.hpp"

namespace tenon::reference {
namespace {

/// Divides `count` numbers, `stride` apart, by `epsilon` plus their sum.
void normalize(double* first, size_t count, size_t stride, double epsilon) {
  double total = epsilon;
  for (size_t i = 0; i < count; ++i) total += first[i * stride];
  for (size_t i = 0; i < count; ++i) first[i * stride] /= total;
}

}  // namespace

// each input: [rows, runs * its width] -> y: [rows, runs * all widths]
KernelPointer concat(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t /*threads*/) {
  const uint32_t runs = attributes_of<tenon_concat_attributes>(node).runs;
  return for_each_row([runs](const Call& call, uint32_t row) {
    float* y = call.outputs[0][row];
    for (uint32_t run = 0; run < runs; ++run) {
      for (const Rows& x : call.inputs) {
        y = std::copy_n(x[row] + run * (x.columns / runs), x.columns / runs, y);
      }
    }
  });
}

// x: [rows, runs * width] -> y: [rows, runs]
KernelPointer sum(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t /*threads*/) {
  const uint32_t width = attributes_of<tenon_sum_attributes>(node).width;
  return for_each_row([width](const Call& call, uint32_t row) {
    for (uint32_t run = 0; run < call.outputs[0].columns; ++run) {
      const float* x = call.inputs[0][row] + run * width;
      call.outputs[0][row][run] = static_cast<float>(std::accumulate(x, x + width, 0.0));
    }
  });
}

// x: [rows, runs * width] -> y: [rows, runs * width]
KernelPointer softmax(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t threads) {
  const auto op = attributes_of<tenon_softmax_attributes>(node);
  const uint32_t columns = node.inputs[0].columns;
  return kernel_with<double>(columns, threads, [=](const Call& call, double* y) {
    for (const uint32_t row : call.share(call.inputs[0].count)) {
      for (uint32_t first = 0; first < columns; first += op.width) {
        const float* x = call.inputs[0][row] + first;
        const double largest = *std::max_element(x, x + op.width);
        for (uint32_t i = 0; i < op.width; ++i) y[first + i] = std::exp(x[i] - largest);
        normalize(y + first, op.width, 1, 0);
      }
      for (uint32_t i = 0; i < columns; ++i) y[i] += op.epsilon;
      for (uint32_t iteration = 0; iteration < op.sinkhorn_iterations; ++iteration) {
        for (uint32_t first = 0; iteration > 0 && first < columns; first += op.width)
          normalize(y + first, op.width, 1, op.epsilon);
        for (uint32_t i = 0; i < op.width; ++i)
          normalize(y + i, columns / op.width, op.width, op.epsilon);
      }
      for (uint32_t i = 0; i < columns; ++i) call.outputs[0][row][i] = static_cast<float>(y[i]);
    }
  });
}

// x: [rows, runs * width], weights: [rows, runs * sums] -> y: [rows, sums * width]
KernelPointer mix(const tenon_node& node, const tenon_limits& /*limits*/, uint32_t /*threads*/) {
  const uint32_t runs = attributes_of<tenon_mix_attributes>(node).runs;
  const uint32_t width = node.inputs[0].columns / runs;
  const uint32_t sums = node.inputs[1].columns / runs;
  return for_each_row([=](const Call& call, uint32_t row) {
    for (uint32_t i = 0; i < sums * width; ++i) {
      double total = 0;
      for (uint32_t run = 0; run < runs; ++run) {
        total += double{call.inputs[1][row][run * sums + i / width]} *
                 call.inputs[0][row][run * width + i % width];
      }
      call.outputs[0][row][i] = static_cast<float>(total);
    }
  });
}

}  // namespace tenon::reference
