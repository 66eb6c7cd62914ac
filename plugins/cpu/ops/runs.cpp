// The ops on the runs of a row: joining, summing, weighting and mixing them.

#include <algorithm>

#include <tenon/plugin/node.hpp>

#include "math.hpp"
#include "ops/row_kernel.hpp"

namespace tenon::cpu {
namespace {

/// Divides `count` numbers, `stride` apart, by `epsilon` plus their sum.
void divide_by_sum(float* first, size_t count, size_t stride, float epsilon) {
  float total = 0;
  for (size_t i = 0; i < count; ++i) total += first[i * stride];
  for (size_t i = 0; i < count; ++i) first[i * stride] /= total + epsilon;
}

void sinkhorn(const tenon_softmax_attributes& op, float* matrix, size_t height) {
  for (uint32_t iteration = 0; iteration < op.sinkhorn_iterations; ++iteration) {
    for (size_t run = 0; iteration > 0 && run < height; ++run)
      divide_by_sum(matrix + run * op.width, op.width, 1, op.epsilon);
    for (size_t i = 0; i < op.width; ++i) divide_by_sum(matrix + i, height, op.width, op.epsilon);
  }
}

}  // namespace

KernelPointer make_concat(const tenon_node& node, const tenon_limits& /*limits*/,
                          KernelContext& /*context*/) {
  const uint32_t runs = plugin::attributes_of<tenon_concat_attributes>(node).runs;
  const uint32_t width = node.outputs[0].columns / runs;
  const plugin::RowDivision division{runs, node.outputs[0].columns <= max_repeated_cheap};
  return for_each_part(division, [=](const plugin::Call& call, plugin::RowPart part) {
    float* y = start_of(part, call.outputs[0]);
    for (size_t run = part.begin / width; run < part.end / width; ++run) {
      for (const plugin::Rows& x : call.inputs)
        y = std::copy_n(x[part.row] + run * (x.columns / runs), x.columns / runs, y);
    }
  });
}

KernelPointer make_sum(const tenon_node& node, const tenon_limits& /*limits*/,
                       KernelContext& /*context*/) {
  const size_t width = plugin::attributes_of<tenon_sum_attributes>(node).width;
  return for_each_part(by_whole_row, [=](const plugin::Call& call, plugin::RowPart part) {
    for (size_t run = 0; run < call.outputs[0].columns; ++run)
      call.outputs[0][part.row][run] = sum_of(call.inputs[0][part.row] + run * width, width);
  });
}

KernelPointer make_softmax(const tenon_node& node, const tenon_limits& /*limits*/,
                           KernelContext& /*context*/) {
  const auto op = plugin::attributes_of<tenon_softmax_attributes>(node);
  return for_each_part(by_whole_row, [=](const plugin::Call& call, plugin::RowPart part) {
    const size_t columns = part.columns();
    float* y = call.outputs[0][part.row];
    for (size_t first = 0; first < columns; first += op.width)
      softmax(call.inputs[0][part.row] + first, op.width, y + first);
    for (size_t i = 0; i < columns; ++i) y[i] += op.epsilon;
    sinkhorn(op, y, columns / op.width);
  });
}

/// Each sum reads all of `x`, which may be as wide as the output, so a row is not divided.
KernelPointer make_mix(const tenon_node& node, const tenon_limits& /*limits*/,
                       KernelContext& /*context*/) {
  const size_t runs = plugin::attributes_of<tenon_mix_attributes>(node).runs;
  const size_t width = node.inputs[0].columns / runs;
  const size_t sums = node.inputs[1].columns / runs;
  return for_each_part(by_whole_row, [=](const plugin::Call& call, plugin::RowPart part) {
    const float* x = call.inputs[0][part.row];
    for (size_t sum = 0; sum < sums; ++sum) {
      const float* weights = call.inputs[1][part.row] + sum;
      float* y = call.outputs[0][part.row] + sum * width;
      for_each_vector(width, [&](size_t at, auto size) {
        Floats total{};
        for (size_t run = 0; run < runs; ++run)
          total = fma(splat(weights[run * sums]), load(x + run * width + at, size), total);
        store(y + at, total, size);
      });
    }
  });
}

}  // namespace tenon::cpu
