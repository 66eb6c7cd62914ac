// The row-wise ops: embedding lookup, selected and supplied rows, norms, add and multiply.

#include <algorithm>
#include <cmath>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "math.hpp"
#include "matmul/matrix.hpp"
#include "ops/row_kernel.hpp"

namespace tenon::cpu {
namespace {

using plugin::attributes_of;
using plugin::Call;
using plugin::RowPart;

void normalize(const tenon_norm_attributes& op, const float* gain, const float* bias,
               const float* x, float* y) {
  const auto width = static_cast<float>(op.width);
  if (op.kind == TENON_NORM_LAYER) {
    const float mean = sum_of(x, op.width) / width;
    for_each_vector(op.width,
                    [&](size_t at, auto size) { store(y + at, load(x + at, size) - mean, size); });
    x = y;
  }
  const float squares = sum_of_squares(x, op.width);
  const float scale =
      1 / (op.kind == TENON_NORM_L2_CLIP ? std::max(std::sqrt(squares) + op.epsilon, 1.0F)
                                         : std::sqrt(squares / width + op.epsilon));
  for_each_vector(op.width, [&](size_t at, auto size) {
    const Floats scaled = load(x + at, size) * scale * load(gain + at, size);
    store(y + at, bias != nullptr ? scaled + load(bias + at, size) : scaled, size);
  });
}

void add_rows(const float* a, const float* b, float* y, size_t count) {
  for_each_vector(count, [&](size_t at, auto size) {
    store(y + at, load(a + at, size) + load(b + at, size), size);
  });
}

KernelPointer mul_by_runs(uint32_t columns, uint32_t factors, const float* vector) {
  const uint32_t run = columns / factors;
  return for_each_part(by_head(columns, run), [=](const Call& call, RowPart part) {
    const float* factor =
        (vector != nullptr ? vector : call.inputs[1][part.row]) + part.begin / run;
    for (uint32_t first = 0; first < part.columns(); first += run, ++factor) {
      const float* x = start_of(part, call.inputs[0]) + first;
      float* y = start_of(part, call.outputs[0]) + first;
      for_each_vector(
          run, [&](size_t at, auto size) { store(y + at, load(x + at, size) * *factor, size); });
    }
  });
}

}  // namespace

KernelPointer make_embed(const tenon_node& node, const tenon_limits& /*limits*/,
                         KernelContext& /*context*/) {
  const bool by_token = attributes_of<tenon_embed_attributes>(node).index == TENON_EMBED_BY_TOKEN;
  const auto* table = plugin::weight_of<Matrix>(node, 0);
  return for_each_part(by_whole_row, [=](const Call& call, RowPart part) {
    const uint32_t* indices = by_token ? call.step.tokens : call.step.positions;
    table->decode_row(indices[part.row], call.outputs[0][part.row]);
  });
}

KernelPointer make_select_rows(const tenon_node& /*node*/, const tenon_limits& /*limits*/,
                               KernelContext& /*context*/) {
  return for_each_part(by_whole_row, [](const Call& call, RowPart part) {
    const plugin::Rows& x = call.inputs[0];
    std::copy_n(x[call.step.output_rows[part.row]], x.columns, call.outputs[0][part.row]);
  });
}

KernelPointer make_supply_rows(const tenon_node& node, const tenon_limits& /*limits*/,
                               KernelContext& /*context*/) {
  const bool adds = attributes_of<tenon_supply_rows_attributes>(node).mode == TENON_SUPPLY_ADDS;
  const auto division = by_column(node.outputs[0].columns, max_repeated_cheap);
  return for_each_part(division, [=, rows = node.inputs[0].rows](const Call& call, RowPart part) {
    const bool is_supplied = call.step.supplied[plugin::step_row(call.step, rows, part.row)] != 0;
    const float* x = start_of(part, call.inputs[0]);
    const float* supplied = start_of(part, call.inputs[1]);
    float* y = start_of(part, call.outputs[0]);
    if (is_supplied && adds) return add_rows(x, supplied, y, part.columns());
    std::copy_n(is_supplied ? supplied : x, part.columns(), y);
  });
}

KernelPointer make_norm(const tenon_node& node, const tenon_limits& /*limits*/,
                        KernelContext& /*context*/) {
  const auto op = attributes_of<tenon_norm_attributes>(node);
  const float* gain = plugin::vector_of(node, 0);
  const float* bias = plugin::vector_of(node, 1);
  const auto division = by_head(node.inputs[0].columns, op.width);
  return for_each_part(division, [=](const Call& call, RowPart part) {
    const float* x = start_of(part, call.inputs[0]);
    float* y = start_of(part, call.outputs[0]);
    for (uint32_t head = 0; head < part.columns(); head += op.width) {
      normalize(op, gain, bias, x + head, y + head);
    }
  });
}

KernelPointer make_add(const tenon_node& node, const tenon_limits& /*limits*/,
                       KernelContext& /*context*/) {
  const auto division = by_column(node.outputs[0].columns, max_repeated_cheap);
  return for_each_part(division, [](const Call& call, RowPart part) {
    add_rows(start_of(part, call.inputs[0]), start_of(part, call.inputs[1]),
             start_of(part, call.outputs[0]), part.columns());
  });
}

KernelPointer make_mul(const tenon_node& node, const tenon_limits& /*limits*/,
                       KernelContext& /*context*/) {
  const float* vector = node.weight_count == 1 ? plugin::vector_of(node, 0) : nullptr;
  const uint32_t width = vector != nullptr ? node.weight_descs[0]->columns : node.inputs[1].columns;
  if (plugin::is_op(node, TENON_OP_MUL_2))
    return mul_by_runs(node.inputs[0].columns, width, vector);
  const auto division = by_column(node.outputs[0].columns, max_repeated_cheap);
  return for_each_part(division, [=](const Call& call, RowPart part) {
    const float* x = start_of(part, call.inputs[0]);
    const float* factor = vector != nullptr ? vector : call.inputs[1][part.row];
    float* y = start_of(part, call.outputs[0]);
    for_each_vector(part.columns(), [&](size_t at, auto size) {
      const Floats factors = width == 1 ? splat(*factor) : load(factor + part.begin + at, size);
      store(y + at, load(x + at, size) * factors, size);
    });
  });
}

}  // namespace tenon::cpu
