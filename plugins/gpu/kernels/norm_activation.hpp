// The norm and activation kernels, fused with the int8 quantization for the matmul that follows.
#pragma once

#include "kernels/block.hpp"
#include "kernels/items.hpp"
#include "kernels/math.hpp"

namespace tenon {
namespace gpu {

/// Absmax quantization to int8. Eight neighbouring threads hold one run, four values each. Every
/// thread of a block must call this together, even one with nothing to store.
TENON_DEVICE void quantize(Quantized to, uint32_t row, uint32_t column,
                           TENON_LOCAL const float* four, bool stores) {
  uint32_t own = 0;
  TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) own = larger(own, magnitude_bits(four[i]));
  const float largest = float_of(largest_of_lanes<run_quads>(own));
  // A NaN propagates through the scale, and an infinity becomes NaN too.
  const float scale = largest / 127 + largest * 0;
  const bool has_codes = is_finite(largest) && largest > 1e-36F;
  const float inverse = 127 / largest;

  uint32_t quad = 0;
  TENON_UNROLL for (uint32_t i = 0; i < 4; ++i) {
    if (has_codes) quad |= (uint32_t(int32_t(rint(four[i] * inverse))) & 0xff) << 8 * i;
  }
  const float first_half = sum_of_lanes<run_quads / 2>(float(dot4(quad, in_each_byte(1), 0)));
  const float second_half = float_of(shuffle_xor(bits_of(first_half), run_quads / 2));

  if (!stores || column >= to.panels * panel_columns) return;
  const uint64_t at = (uint64_t(row) * to.panels * panel_columns + column) / 4;
  to.quads[at] = quad;
  if (at % run_quads != 0) return;
  Pointer<Chunk>{to.factors.address}[at / run_quads] =
      Chunk{bits_of(scale), bits_of(first_half * scale), bits_of(second_half * scale),
            bits_of((first_half + second_half) * scale)};
}

template <>
struct Shared<Norm> {
  float warp_sums[matmul_threads / warp_lanes];
};

/// One run of a norm, as one thread of its team sees it.
class NormRun {
 public:
  TENON_DEVICE NormRun(Norm a, ThreadIndex tid) : a_(a), tid_(tid) {
    const uint32_t runs = a.x.columns / a.op.width;
    const uint32_t index = tid.x * (matmul_threads / a.team) + tid.index / a.team;
    row_ = index / runs;
    start_ = index % runs * a.op.width;
    width_ = row_ < a.step.row_count() ? a.op.width : 0;
  }

  /// The mean of x - centre, or of its square.
  TENON_DEVICE float mean(float centre, bool squares, TENON_SHARED Shared<Norm>& shared) const {
    float sum = 0;
    for (uint32_t i = tid_.index % a_.team; i < width_; i += a_.team) {
      const float x = input(i) - centre;
      sum = fma(x, squares ? x : 1.0F, sum);
    }
    sum = a_.team == warp_lanes ? sum_of_lanes<warp_lanes>(sum)
                                : sum_of_block<matmul_threads>(sum, tid_, shared.warp_sums);
    return sum / float(a_.op.width);
  }

  TENON_DEVICE void finish(float centre, float factor) const {
    const uint32_t end = larger(a_.op.width, a_.quantized.panels * panel_columns);
    for (uint32_t base = 0; base < end; base += 4 * a_.team) {
      const uint32_t first = base + tid_.index % a_.team * 4;
      float four[4] = {};
      TENON_UNROLL for (uint32_t j = 0; j < 4; ++j) {
        const uint32_t i = first + j;
        if (i >= width_) continue;
        const float x = input(i);
        four[j] = fma((x - centre) * factor, a_.gain[i], a_.bias.exists() ? a_.bias[i] : 0.0F);
        if (a_.sum.exists()) a_.sum[row_][start_ + i] = x;
        if (a_.y.exists()) a_.y[row_][start_ + i] = four[j];
      }
      if (a_.quantized.quads.exists()) quantize(a_.quantized, row_, first, four, width_ != 0);
    }
  }

 private:
  TENON_DEVICE float input(uint32_t i) const {
    const float x = a_.x[row_][start_ + i];
    return a_.addend.exists() ? x + a_.addend[row_][start_ + i] : x;
  }

  Norm a_;
  ThreadIndex tid_;
  uint32_t row_;
  uint32_t start_;
  uint32_t width_;  ///< 0 past the last row.
};

TENON_DEVICE void run(Norm a, ThreadIndex tid, TENON_SHARED Shared<Norm>& shared) {
  const NormRun own(a, tid);
  const float centre = a.op.kind == TENON_NORM_LAYER ? own.mean(0, false, shared) : 0;
  own.finish(centre, 1 / sqrt(own.mean(centre, true, shared) + a.op.epsilon));
}

TENON_DEVICE void run(Activate a, ThreadIndex tid, TENON_SHARED Shared<Activate>& /*shared*/) {
  const uint32_t item = tid.x;
  if (item >= count_of(a.items)) return;
  const uint32_t expert = expert_of(a.items, item);
  if (expert == foreign_expert) return;
  const Pointer<uint32_t> order = matrix_of(a.ordered_as, expert).order;
  const uint32_t input = item / a.items_per_input;
  const uint32_t first = 4 * tid.across();

  float four[4] = {};
  TENON_UNROLL for (uint32_t j = 0; j < 4; ++j) {
    if (first + j >= a.x.columns) continue;
    const uint32_t i = order.exists() ? order[first + j] : first + j;
    four[j] = activate(a.op, a.x[input][i], a.factor.exists() ? a.factor[input][i] : 1.0F);
    if (a.y.exists()) a.y[item][first + j] = four[j];
  }
  if (a.quantized.quads.exists()) quantize(a.quantized, item, first, four, true);
}

}  // namespace gpu
}  // namespace tenon
