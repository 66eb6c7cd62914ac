#include <array>

#include "formats/float_format.hpp"
#include "formats/fp8_format.hpp"
#include "formats/tables.hpp"

namespace tenon::cpu {

std::span<const MatrixFormat> float_formats() {
  static constexpr std::array formats{
      describe<FloatFormat<float>>(),
      describe<FloatFormat<F16>>(),
      describe<Fp8Format>(),
  };
  return formats;
}

}  // namespace tenon::cpu
