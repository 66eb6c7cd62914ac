#pragma once

#include "core/graph/tensor.hpp"
#include "loaders/files/stored_tensor.hpp"

namespace tenon {

/// Serves the columns of a stored matrix as rows, or those of each matrix in a stack of them.
/// Elements have 2 or 4 bytes.
Tensor::Reader transposing_reader(const StoredTensor& stored, size_t element_bytes);

}  // namespace tenon
