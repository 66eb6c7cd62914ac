// BF16 matrices. Each has two kernels on one copy of its weights: int16 by default, and f32 for a
// higher minimum precision.

#include <array>

#include "formats/bf16_storage.hpp"
#include "formats/tables.hpp"

namespace tenon::cpu {
namespace {

class Bf16InInt16 : public Bf16Storage {
  struct Converter {
    FixedPoint points[vectors];

    TENON_INLINE explicit Converter(const Block& block) {
      TENON_UNROLL for (int v = 0; v < vectors; ++v) points[v] =
          FixedPoint(isa::load_uint8(&block.header[v * lanes]));
    }
    TENON_INLINE explicit Converter(const Pairs& pairs) {
      TENON_UNROLL for (int v = 0; v < vectors; ++v) points[v] = FixedPoint(exponents_of(pairs, v));
    }

    TENON_INLINE void store_units(Floats* units) const {
      TENON_UNROLL for (int v = 0; v < vectors; ++v) units[v] = points[v].unit();
    }

    TENON_INLINE auto writing_to(Int16Kernel::Unpacked& unpacked) const {
      store_units(unpacked.units);
      return [&](size_t pair, int v, Floats a, Floats b)
                 TENON_LAMBDA { unpacked.pairs[pair][v] = points[v].pair(a, b); };
    }
  };

 public:
  using Kernel = Int16Kernel;
  using Bf16Storage::Bf16Storage;
  static constexpr uint32_t gemv_rows = lanes == 16 ? 4 : 2;

  void unpack(const std::byte* strip, uint32_t block, Kernel::Unpacked& unpacked) const {
    const Converter converter(at(strip, block));
    for_each_pair(at(strip, block), NoPrefetch{}, converter.writing_to(unpacked));
  }

  void unpack_source(SourceRows rows, uint32_t block, Kernel::Unpacked& unpacked) const {
    transpose(rows, block, unpacked.pairs);
    const Converter converter(unpacked.pairs);
    for_each_pair(unpacked.pairs, converter.writing_to(unpacked));
  }

  template <int Rows>
  TENON_INLINE void accumulate(const std::byte* strip, uint32_t block, const Kernel::Input* inputs,
                               float* sums, const PrefetchPlan& ahead) const {
    const Converter converter(at(strip, block));
    PairSum tile[Rows][vectors];
    for_each_pair(
        at(strip, block), ahead, [&](size_t pair, int v, Floats a, Floats b) TENON_LAMBDA {
          const Words weights = converter.points[v].pair(a, b);
          TENON_UNROLL for (int r = 0; r < Rows; ++r) tile[r][v].add(weights, inputs[r].pair(pair));
        });
    Floats units[vectors];
    converter.store_units(units);
    Kernel::add_tile(tile, units, inputs, sums);
  }
};

class Bf16InF32 : public Bf16Storage {
  static auto writing_to(FloatKernel::Unpacked& unpacked) {
    return [&](size_t pair, int v, Floats a, Floats b) TENON_LAMBDA {
      store(unpacked.weights + 2 * pair * strip_rows + v * lanes, a);
      store(unpacked.weights + (2 * pair + 1) * strip_rows + v * lanes, b);
    };
  }

 public:
  using Kernel = FloatKernel;
  using Bf16Storage::Bf16Storage;
  static constexpr uint32_t gemv_rows = 2;

  void unpack(const std::byte* strip, uint32_t block, Kernel::Unpacked& unpacked) const {
    for_each_pair(at(strip, block), NoPrefetch{}, writing_to(unpacked));
  }

  void unpack_source(SourceRows rows, uint32_t block, Kernel::Unpacked& unpacked) const {
    Pairs pairs;
    transpose(rows, block, pairs);
    for_each_pair(pairs, writing_to(unpacked));
  }

  template <int Rows>
  TENON_INLINE void accumulate(const std::byte* strip, uint32_t block, const Kernel::Input* inputs,
                               float* sums, const PrefetchPlan& ahead) const {
    FloatTile<Rows, vectors> tile;
    for_each_pair(at(strip, block), ahead,
                  [&](size_t pair, int v, Floats a, Floats b) TENON_LAMBDA {
                    TENON_UNROLL for (int r = 0; r < Rows; ++r) {
                      const float* x = inputs[r].values + 2 * pair;
                      tile.sums[r][v] = fma(splat(x[1]), b, fma(splat(x[0]), a, tile.sums[r][v]));
                    }
                  });
    Kernel::add_tile(tile, sums);
  }
};

template <template <class> class Layout>
class Bf16Matrix final : public Layout<Bf16InInt16> {
 public:
  template <class Memory>
  Bf16Matrix(const tenon_weight_desc& desc, const Options& options, Memory& memory)
      : Layout<Bf16InInt16>(desc, options, memory), in_f32_(desc, options, this->strips()) {}

  template <class Memory>
  static std::unique_ptr<Matrix> make(const tenon_weight_desc& desc, const Options& options,
                                      Memory memory) {
    return std::make_unique<Bf16Matrix>(desc, options, memory);
  }

  const Matrix& in_f32() const override { return in_f32_; }

 private:
  Layout<Bf16InF32> in_f32_;
};

template <class F>
using Packed = PackedMatrix<F>;
template <class F>
using Plain = PlainMatrix<F>;

}  // namespace

std::span<const MatrixFormat> bf16_formats() {
  static constexpr std::array formats{
      MatrixFormat{TENON_ENCODING_BF16, Int16Kernel::precision, Bf16Matrix<Packed>::measure,
                   Bf16Matrix<Packed>::make<WeightArena&>,
                   Bf16Matrix<Plain>::make<const std::byte*>},
  };
  return formats;
}

}  // namespace tenon::cpu
