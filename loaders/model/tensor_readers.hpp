#pragma once

#include "core/graph/tensor.hpp"
#include "loaders/files/stored_tensor.hpp"

namespace tenon {

/// A stored vector or matrix as a Tensor. Its reader widens a vector to f32, and swaps a matrix's
/// axes if it is stored `transposed`.
Tensor open_tensor(const StoredTensor& stored, const Encoding& encoding, bool transposed);

/// Whether two tensors agree in encoding, shape and every byte. Stops at the first difference.
bool same_contents(const Tensor& a, const Tensor& b);

}  // namespace tenon
