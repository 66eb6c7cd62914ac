// The encodings that have kernels. Each table has a file of its own, since it is slow to compile.
#pragma once

#include <span>

#include "matmul/matrix.hpp"
#include "matmul/packed_gemv.hpp"
#include "matmul/plain_matrix.hpp"

namespace tenon::cpu {

std::span<const MatrixFormat> float_formats();
std::span<const MatrixFormat> bf16_formats();
std::span<const MatrixFormat> small_block_formats();
std::span<const MatrixFormat> super_block_formats();
std::span<const MatrixFormat> plain_block_formats();
std::span<const MatrixFormat> grouped_integer_formats();

/// The table entry of a format. It is repacked if it can be, and can be mapped if it reads plain
/// rows.
template <class F>
constexpr MatrixFormat describe() {
  MatrixFormat format{F::encoding, F::Kernel::precision};
  if constexpr (PackedFormat<F>) {
    format.measure = PackedMatrix<F>::measure;
    format.create = PackedMatrix<F>::create;
  } else {
    format.measure = PlainMatrix<F>::measure;
    format.create = PlainMatrix<F>::create;
  }
  if constexpr (PlainFormat<F>) format.borrow = PlainMatrix<F>::borrow;
  return format;
}

}  // namespace tenon::cpu
