#include "matrix.hpp"

#include <array>
#include <string>

#include <tenon/plugin/blocks.hpp>

#include "formats/float_format.hpp"
#include "formats/integer_format.hpp"
#include "packed_matrix.hpp"

namespace tenon::cpu {
namespace {

template <Format F>
constexpr MatrixFormat describe() {
  return {F::encoding, F::precision, PackedMatrix<F>::measure,
          [](const MatrixFormat& format, const tenon_weight_desc& desc) -> std::unique_ptr<Matrix> {
            return std::make_unique<PackedMatrix<F>>(format, desc);
          }};
}

constexpr std::array formats{
    describe<FloatFormat<float>>(),
    describe<FloatFormat<F16>>(),
    describe<FloatFormat<Bf16>>(),
    describe<IntegerFormat<plugin::BlockQ4_0>>(),
    describe<IntegerFormat<plugin::BlockQ5_0>>(),
    describe<IntegerFormat<plugin::BlockQ8_0>>(),
    describe<IntegerFormat<plugin::BlockQ4_K>>(),
    describe<IntegerFormat<plugin::BlockQ5_K>>(),
    describe<IntegerFormat<plugin::BlockQ6_K>>(),
};

}  // namespace

const MatrixFormat& matrix_format(std::string_view encoding) {
  for (const MatrixFormat& format : formats) {
    if (format.encoding == encoding) return format;
  }
  plugin::refuse("no kernel for the encoding " + std::string(encoding));
}

}  // namespace tenon::cpu
