// The int8 GEMM on AMX's tiles, for the encodings whose group scales are integers. Each level is
// multiplied by its group's scale first, and split into a high and a low byte. So a whole block
// sums in the tiles, to the same integer as in IntegerKernel.
#pragma once

#include <cstdint>

#include "formats/integer_kernel.hpp"

namespace tenon::cpu {

template <class Shape>
class TileKernel : public IntegerKernel<Shape> {
  using Base = IntegerKernel<Shape>;
  static constexpr int quads = Shape::columns / 4;
  static constexpr int tile_quads = 16;
  static_assert(Shape::has_multiples && quads % tile_quads == 0 && Base::panels == 2);
  static_assert(lanes == 16 && DotOf<Shape>::flip == 0);

 public:
  static constexpr uint32_t wide_rows = 16;

  /// Multiplies one block at a time by `wide_rows` rows at a time.
  class Wide {
   public:
    void take(const typename Base::Unpacked& block) {
      using Shorts = int16_t __attribute__((vector_size(sizeof(Words))));
      constexpr uint32_t even_bytes = 0x00ff00ff;
      factors_ = block.factors;
      for (int p = 0; p < Base::panels; ++p) {
        for (int quad = 0; quad < quads; ++quad) {
          const Words multiple = factors_[p].multiples[quad / Shape::group_quads];
          const auto twice = reinterpret_cast<Shorts>((multiple & 0xffff) | multiple << 16);
          const auto scaled = [&](Words levels) {
            const Shorts centred =
                reinterpret_cast<Shorts>(levels & even_bytes) - int16_t{Shape::offset};
            return reinterpret_cast<Words>(centred * twice);
          };
          const Words even = scaled(block.codes[p].quads[quad]);
          const Words odd = scaled(block.codes[p].quads[quad] >> 8);
          low_[p][quad] = (even & even_bytes) | (odd << 8 & ~even_bytes);
          high_[p][quad] = (even >> 8 & even_bytes) | (odd & ~even_bytes);
        }
      }
    }

    [[gnu::noinline]] void accumulate(const typename Base::Input* inputs, float* sums) const {
      using isa::Tiles;
      Tiles::zero<0>(), Tiles::zero<1>(), Tiles::zero<2>(), Tiles::zero<3>();
      TENON_UNROLL for (int quad = 0; quad < quads; quad += tile_quads) {
        Tiles::load<activations>(inputs->values + 4 * quad, sizeof *inputs);
        add_panel<0>(quad);
        add_panel<1>(quad);
      }
      Words low[wide_rows][Base::panels], high[wide_rows][Base::panels];
      Tiles::store<0>(&low[0][0], sizeof low[0]);
      Tiles::store<1>(&high[0][0], sizeof high[0]);
      Tiles::store<2>(&low[0][1], sizeof low[0]);
      Tiles::store<3>(&high[0][1], sizeof high[0]);
      for (uint32_t row = 0; row < wide_rows; ++row) {
        Ints totals[1][Base::panels];
        TENON_UNROLL for (int p = 0; p < Base::panels; ++p) {
          totals[0][p] = reinterpret_cast<Ints>((high[row][p] << 8) + low[row][p]);
        }
        Base::template add_totals<1>(totals, factors_, inputs + row, 0,
                                     sums + row * Base::strip_rows);
      }
    }

   private:
    /// Tiles 0 to 3 have the sums of each panel's low and high bytes.
    static constexpr int activations = 4, low_bytes = 5, high_bytes = 6;

    template <int Panel>
    TENON_INLINE void add_panel(int quad) const {
      using isa::Tiles;
      Tiles::load<low_bytes>(&low_[Panel][quad], sizeof(Words));
      Tiles::multiply<2 * Panel, activations, low_bytes, false>();
      Tiles::load<high_bytes>(&high_[Panel][quad], sizeof(Words));
      Tiles::multiply<2 * Panel + 1, activations, high_bytes, true>();
    }

    isa::Tiles in_use_;
    const Factors<Shape>* factors_ = nullptr;
    Words low_[Base::panels][quads];
    Words high_[Base::panels][quads];
  };
};

}  // namespace tenon::cpu
