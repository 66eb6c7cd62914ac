// The int8 matmul kernel, for quantized weights and dynamically quantized activations. Sums inside
// a block are exact integers. Each float scale is applied once, in the same way for the GEMV as for
// the GEMM.
#pragma once

#include <algorithm>
#include <bit>

#include <tenon/abi/backend.h>

#include "formats/code_panel.hpp"
#include "formats/format.hpp"
#include "formats/integer_shape.hpp"
#include "formats/quantized_input.hpp"
#include "prefetch.hpp"
#include "vector.hpp"

namespace tenon::cpu {

template <class Shape>
class IntegerKernel {
  using Dot = DotOf<Shape>;

 public:
  static constexpr int panels = isa::integer_tile_vectors;
  static constexpr const char* precision = TENON_PRECISION_INT8;
  static constexpr uint32_t block_columns = Shape::columns;
  static constexpr uint32_t strip_rows = panels * lanes;
  static constexpr uint32_t tile_rows = isa::integer_tile_rows;
  static uint32_t batch_rows(const Options& options) { return options.tile_rows; }

  using Input = QuantizedInput<Shape>;

  struct Unpacked {
    UnpackedCodes<Shape> codes[panels];
    Factors<Shape> factors[panels];
  };

  template <int Rows>
  TENON_INLINE static void accumulate(const Unpacked& block, const Input* inputs, float* sums) {
    prefetch<Rows * sizeof(Input)>(inputs, Rows * sizeof(Input));
    multiply<Rows, 0>(block.codes, block.factors, inputs, sums, NoPrefetch{});
  }

  /// Multiplies one block, with packed (GEMV) or unpacked (GEMM) codes. It prefetches `Bytes`.
  template <int Rows, size_t Bytes, class Codes, class Ahead>
  TENON_INLINE static void multiply(const Codes* weights, const Factors<Shape>* factors,
                                    const Input* inputs, float* sums, const Ahead& ahead) {
    Ints totals[Rows][panels] = {};
#pragma GCC unroll 1
    for (int step = 0; step < Codes::steps; ++step) {
      TENON_UNROLL for (int first = 0; first < Codes::step_quads; first += Input::span) {
        add_span<Rows, Bytes>(weights, factors, inputs, step, first, totals, ahead);
      }
      if constexpr (!Shape::has_multiples) {
        static_assert(Codes::steps == Shape::groups);
        add_totals<Rows>(totals, factors, inputs, step, sums);
      }
    }
    if constexpr (Shape::has_multiples) add_totals<Rows>(totals, factors, inputs, 0, sums);
  }

 protected:
  /// Prefetches a line or two at a time. Longer bursts cost up to a quarter of the read rate.
  template <size_t Bytes, class Codes, class Ahead>
  TENON_INLINE static void fetch_at(const Codes* weights, int step, int quad, const Ahead& ahead) {
    constexpr size_t step_bytes = Bytes / Codes::steps;
    constexpr int parts =
        std::min<int>(std::bit_ceil(divide_up(step_bytes, 160)), Codes::step_quads);
    constexpr int spacing = Codes::step_quads / parts;
    if (quad % spacing != 0) return;
    ahead.template fetch<step_bytes / parts>(weights, step * parts + quad / spacing);
  }

  /// The innermost loop: as many of a step's quads, from `first` on, as one running sum holds.
  template <int Rows, size_t Bytes, class Codes, class Ahead>
  TENON_INLINE static void add_span(const Codes* weights, const Factors<Shape>* factors,
                                    const Input* inputs, int step, int first,
                                    Ints (&totals)[Rows][panels], const Ahead& ahead) {
    const int span = step * (Codes::step_quads / Input::span) + first / Input::span;
    Words running[Rows][panels] = {};
    if constexpr (Bytes == 0 && requires { requires Rows % Dot::tile_unit == 0; }) {
      const int start = step * Codes::step_quads + first;
      Dot::template multiply_tile<Input::span>(
          running, [&](int p, int quad) { return weights[p].quad(step, first + quad); },
          [&](int r) { return inputs[r].values + 4 * start; });
      TENON_UNROLL for (int r = 0; r < Rows; ++r) {
        TENON_UNROLL for (int p = 0; p < panels; ++p) running[r][p] += inputs[r].seed(span);
      }
    } else {
      TENON_UNROLL for (int quad = first; quad < first + Input::span; ++quad) {
        fetch_at<Bytes>(weights, step, quad, ahead);
        // A compiler barrier: g++ would load the packed codes early, and spill them.
        if constexpr (Bytes != 0) asm volatile("" ::: "memory");
        Words codes[panels];
        TENON_UNROLL for (int p = 0; p < panels; ++p) {
          // Unpacked here, before the activations need a register.
          codes[p] = isa::pinned(weights[p].quad(step, quad));
        }
        TENON_UNROLL for (int r = 0; r < Rows; ++r) {
          const Words activations = inputs[r].quad(step * Codes::step_quads + quad);
          TENON_UNROLL for (int p = 0; p < panels; ++p) {
            if (quad == first) running[r][p] = inputs[r].seed(span);
            running[r][p] = isa::pinned(Dot::step(running[r][p], codes[p], activations));
          }
        }
      }
    }
    constexpr int group_quads = Shape::group_quads;
    const int group = step * (Codes::step_quads / group_quads) + first / group_quads;
    TENON_UNROLL for (int r = 0; r < Rows; ++r) {
      TENON_UNROLL for (int p = 0; p < panels; ++p) {
        if constexpr (Shape::has_multiples) {
          totals[r][p] = Dot::finish(totals[r][p], running[r][p], factors[p].multiples[group]);
        } else {
          totals[r][p] = Dot::finish(totals[r][p], running[r][p]);
        }
        if constexpr (Codes::step_quads > Input::span) totals[r][p] = isa::pinned(totals[r][p]);
      }
    }
  }

  /// Dequantizes the integer totals that share one float scale, adds them to `sums`, and clears
  /// them.
  template <int Rows>
  TENON_INLINE static void add_totals(Ints (&totals)[Rows][panels], const Factors<Shape>* factors,
                                      const Input* inputs, int scale, float* sums) {
    TENON_UNROLL for (int r = 0; r < Rows; ++r) {
      TENON_UNROLL for (int p = 0; p < panels; ++p) {
        float* sum = sums + r * strip_rows + p * lanes;
        Floats result = to_floats(totals[r][p]) * factors[p].scales[scale];
        if constexpr (Shape::has_minimums) {
          result =
              fma(minimum_count(factors[p], inputs[r], scale), factors[p].minimums[scale], result);
        }
        store(sum, fma(result, splat(inputs[r].scale), load(sum)));
        totals[r][p] = Ints{};
      }
    }
  }

  /// The factor of a float minimum: minus the sum of the activations, in units of their scale.
  TENON_INLINE static Floats minimum_count(const Factors<Shape>& factors, const Input& input,
                                           int scale) {
    if constexpr (Shape::has_multiples) {
      Ints count{};
      TENON_UNROLL for (size_t i = 0; i < input.sum_pairs.size(); ++i) {
        count = isa::dot_pairs(count, factors.minimum_pairs[i], splat(input.sum_pairs[i]));
      }
      return -to_floats(count);
    } else {
      return splat(input.negated_sums[scale]);
    }
  }
};

}  // namespace tenon::cpu
