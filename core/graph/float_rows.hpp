#pragma once

#include <cstddef>
#include <vector>

#include "core/graph/tensor.hpp"

namespace tenon {

/// Dequantizes some rows of a tensor in any encoding, exactly.
std::vector<float> float_rows(const Tensor& tensor, size_t first_row, size_t rows);

/// An f32 view of a tensor in any encoding, which dequantizes whenever it is read.
Tensor as_floats(const Tensor& tensor);

/// The same, rounded to f16.
Tensor as_halves(const Tensor& tensor);

}  // namespace tenon
