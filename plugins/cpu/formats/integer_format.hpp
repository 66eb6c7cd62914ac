// The block encodings, multiplied in int8. Sums inside a block are exact integers; floats are
// touched once a block, in the same way for one row as for many.
#pragma once

#include <string_view>

#include <tenon/abi/backend.h>

#include "formats/integer_panel.hpp"
#include "formats/quantized_input.hpp"
#include "vector.hpp"

namespace tenon::cpu {

template <class Block>
class IntegerFormat {
  static constexpr int panels = isa::integer_tile_vectors;
  using Dot = DotOf<Block>;

 public:
  static constexpr std::string_view encoding = Block::encoding;
  static constexpr const char* precision = TENON_PRECISION_INT8;
  static constexpr uint32_t block_columns = Block::weights;
  static constexpr uint32_t strip_rows = panels * lanes;
  static constexpr uint32_t tile_rows = isa::integer_tile_rows;
  static constexpr size_t source_bytes = Block::bytes;

  using Input = QuantizedInput<Block>;

  struct Packed {
    PackedPanel<Block> panel[panels];

    void pack(uint32_t row, const std::byte* source, uint32_t /*columns*/) {
      panel[row / lanes].pack(row % lanes, source);
    }
    void decode(uint32_t row, float* out) const { panel[row / lanes].decode(row % lanes, out); }
  };
  static_assert(sizeof(Packed) == strip_rows * source_bytes);

  struct Unpacked {
    UnpackedPanel<Block> panel[panels];
    Factors<Block> factors[panels];

    void unpack(const Packed& packed) {
      for (int p = 0; p < panels; ++p) {
        panel[p].unpack(packed.panel[p]);
        packed.panel[p].scales.read(factors[p]);
      }
    }
  };

  template <int Rows>
  TENON_INLINE static void accumulate(const Packed& block, const Input* inputs, float* sums,
                                      const void* ahead) {
    Factors<Block> factors[panels];
    TENON_UNROLL for (int p = 0; p < panels; ++p) block.panel[p].scales.read(factors[p]);
    multiply<Rows>(block.panel, factors, inputs, sums, ahead);
  }

  template <int Rows>
  TENON_INLINE static void accumulate(const Unpacked& block, const Input* inputs, float* sums) {
    multiply<Rows>(block.panel, block.factors, inputs, sums, nullptr);
  }

 private:
  static constexpr int group_quads = Block::group / 4;

  template <int Rows, class Panel>
  TENON_INLINE static void multiply(const Panel* weights, const Factors<Block>* factors,
                                    const Input* inputs, float* sums, const void* ahead) {
    constexpr size_t group_bytes = sizeof(Packed) / Block::groups;
    Ints totals[Rows][panels] = {};
#pragma GCC unroll 1
    for (int group = 0; group < Block::groups; ++group) {
      if (ahead != nullptr) prefetch<group_bytes>(ahead, group * group_bytes);
      TENON_UNROLL for (int first = 0; first < group_quads; first += Input::span) {
        add_span<Rows>(weights, factors, inputs, group, first, totals);
      }
    }
    TENON_UNROLL for (int r = 0; r < Rows; ++r) {
      TENON_UNROLL for (int p = 0; p < panels; ++p) {
        float* sum = sums + r * strip_rows + p * lanes;
        const Floats result = unscaled_result(totals[r][p], factors[p], inputs[r]);
        store(sum, fma(result, splat(inputs[r].scale), load(sum)));
      }
    }
  }

  /// The innermost loop: as many of a group's quads, from `first` on, as one running sum holds.
  template <int Rows, class Panel>
  TENON_INLINE static void add_span(const Panel* weights, const Factors<Block>* factors,
                                    const Input* inputs, int group, int first,
                                    Ints (&totals)[Rows][panels]) {
    Words running[Rows][panels] = {};
    TENON_UNROLL for (int quad = first; quad < first + Input::span; ++quad) {
      Words codes[panels];
      TENON_UNROLL for (int p = 0; p < panels; ++p) codes[p] = weights[p].quad(group, quad);
      TENON_UNROLL for (int r = 0; r < Rows; ++r) {
        const Words activations = inputs[r].quad(group * group_quads + quad);
        TENON_UNROLL for (int p = 0; p < panels; ++p) {
          if (quad == first) running[r][p] = seed(inputs[r], group, first);
          running[r][p] = Dot::step(running[r][p], codes[p], activations);
          isa::pin(running[r][p]);
        }
      }
    }
    TENON_UNROLL for (int r = 0; r < Rows; ++r) {
      TENON_UNROLL for (int p = 0; p < panels; ++p) {
        if constexpr (Block::groups > 1) {
          totals[r][p] += Dot::finish(running[r][p], factors[p].group_scales[group]);
        } else {
          totals[r][p] += Dot::finish(running[r][p]);
        }
      }
    }
  }

  TENON_INLINE static Words seed(const Input& input, int group, int first) {
    if constexpr (Dot::has_seed) {
      return splat(input.seeds[group * (group_quads / Input::span) + first / Input::span]);
    }
    return Words{};
  }

  /// A block's dot product, in units of the input's scale.
  TENON_INLINE static Floats unscaled_result(Ints total, const Factors<Block>& factors,
                                             const Input& input) {
    const Floats result = to_floats(total) * factors.scale;
    if constexpr (Block::has_minimums) {
      Ints minimums{};
      TENON_UNROLL for (size_t i = 0; i < input.sum_pairs.size(); ++i) {
        minimums += isa::dot_pairs(factors.minimum_pairs[i], splat(input.sum_pairs[i]));
      }
      return fma(-to_floats(minimums), factors.minimum, result);
    }
    return result;
  }
};

}  // namespace tenon::cpu
