// Chooses the scales, minimums and codes of quantized blocks, 256 weights at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include <tenon/codec/half.hpp>

#include "core/quantize/group_fit.hpp"

namespace tenon::quantize {

inline constexpr int super_block_weights = 256;

inline uint16_t to_half(double value) {
  return codec::f32_to_f16(static_cast<float>(std::clamp(value, -65504.0, 65504.0)));
}

/// Eight blocks of one group each, whose scale and minimum are f16s.
template <class Levels, Minimum Kind>
struct PlainBlocks {
  PlainBlocks(const float* values, const float* weights) {
    for (int first = 0; first < 8; first += lanes) {
      const GroupFitter<32, Levels, Kind> groups(values + 32 * first, weights + 32 * first);
      ScaleAndMin params = groups.fit();
      for (int lane = 0; lane < lanes; ++lane) {
        params.scale[lane] = codec::f16_to_f32(scales[first + lane] = to_half(params.scale[lane]));
        params.minimum[lane] =
            -codec::f16_to_f32(offsets[first + lane] = to_half(-params.minimum[lane]));
      }
      groups.write_codes(params, &codes[32 * first]);
    }
  }

  std::array<uint16_t, 8> scales{};
  std::array<uint16_t, 8> offsets{};  ///< Added to each weight.
  std::array<uint8_t, super_block_weights> codes{};
};

/// A k-quant super-block: each group's scale and minimum are integer multiples, in [LeastMultiple,
/// MostMultiple], of the block's f16 scale and minimum.
template <int Size, class Levels, Minimum Kind, int LeastMultiple, int MostMultiple>
class SuperBlock {
 public:
  static constexpr int groups = super_block_weights / Size;

  SuperBlock(const float* values, const float* weights) {
    ScaleAndMin widest;
    for (int part = 0; part < parts; ++part) {
      groups_[part] = {values + part * lanes * Size, weights + part * lanes * Size};
      const auto [s, m] = ideal_[part] = groups_[part].fit();
      widest = {magnitude(s) > magnitude(widest.scale) ? s : widest.scale,
                greater(m, widest.minimum)};
    }
    const auto largest = [](Floats a) {
      return std::ranges::max({a[0], a[1], a[2], a[3]}, {}, [](float x) { return std::abs(x); });
    };
    scale = to_half(largest(widest.scale) / (has_minimums ? MostMultiple : LeastMultiple));
    minimum = to_half(largest(widest.minimum) / MostMultiple);
    for (int part = 0; part < parts; ++part) choose_multiples(part);
    refit_units();
    for (int part = 0; part < parts; ++part) {
      groups_[part].write_codes(params_of(multiples_[part]), &codes[part * lanes * Size]);
      for (int lane = 0; lane < lanes; ++lane) {
        group_scales[part * lanes + lane] = static_cast<int>(multiples_[part].scale[lane]);
        group_minimums[part * lanes + lane] = static_cast<int>(multiples_[part].minimum[lane]);
      }
    }
  }

  uint16_t scale;
  uint16_t minimum;
  std::array<int, groups> group_scales{};
  std::array<int, groups> group_minimums{};
  std::array<uint8_t, super_block_weights> codes{};

 private:
  static constexpr int parts = groups / lanes;
  static constexpr bool has_minimums = Kind != Minimum::none;

  ScaleAndMin params_of(const ScaleAndMin& multiples) const {
    return {multiples.scale * codec::f16_to_f32(scale),
            multiples.minimum * codec::f16_to_f32(minimum)};
  }

  /// Quantizes the groups' scales. It also tries their neighbours, which often win after
  /// re-rounding.
  void choose_multiples(int part) {
    const ScaleAndMin units = params_of({splat(1), splat(1)});
    const auto near = [](Floats ideal, Floats unit, float step) {
      return rounded(clamped(quotient(ideal, unit) + step, LeastMultiple, MostMultiple));
    };
    constexpr int reach = has_minimums ? 1 : 0;
    BestFit best;
    for (int up = -1; up <= 1; ++up) {
      for (int down = -reach; down <= reach; ++down) {
        const ScaleAndMin multiples{near(ideal_[part].scale, units.scale, up),
                                    near(ideal_[part].minimum, units.minimum, down)};
        const ScaleAndMin params = params_of(multiples);
        best.offer(multiples, groups_[part].assign(params).error_of(params));
      }
    }
    multiples_[part] = best.params;
  }

  /// Refits the block's scale and minimum by least squares, with the multiples and levels fixed.
  void refit_units() {
    double aa = 0, ab = 0, bb = 0, ax = 0, bx = 0;
    for (int part = 0; part < parts; ++part) {
      const Moments s = groups_[part].assign(params_of(multiples_[part]));
      for (int lane = 0; lane < lanes; ++lane) {
        const double a = multiples_[part].scale[lane];
        const double b = multiples_[part].minimum[lane];
        aa += a * a * s.ll[lane];
        ab += a * b * s.l[lane];
        bb += b * b * s.one[lane];
        ax += a * s.lx[lane];
        bx += b * s.x[lane];
      }
    }
    if (const double determinant = aa * bb - ab * ab; determinant > 1e-4 * aa * bb) {
      scale = to_half((ax * bb - ab * bx) / determinant);
      minimum = to_half((ax * ab - aa * bx) / determinant);
    } else if (bb == 0 && aa > 0) {
      scale = to_half(ax / aa);
    }
  }

  std::array<GroupFitter<Size, Levels, Kind>, parts> groups_;
  std::array<ScaleAndMin, parts> ideal_;
  std::array<ScaleAndMin, parts> multiples_;
};

}  // namespace tenon::quantize
