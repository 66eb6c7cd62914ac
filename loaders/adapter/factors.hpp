#pragma once

#include "core/graph/tensor.hpp"
#include "loaders/files/stored_tensor.hpp"

// An adapter's matrices stay in their file, and are made f32 whenever they are read.

namespace tenon {

/// A stored matrix of F32, F16, BF16 or Q8_0, times `scale`.
Tensor open_factor(const StoredTensor& stored, double scale);

bool is_finite(const Tensor& factor);

/// Whether two matrices of one shape differ by no more than rounding to 16 bits explains, or
/// quantizing if `original` is quantized.
bool equal_but_for_rounding(const Tensor& copy, const Tensor& original);

}  // namespace tenon
