#pragma once

#include "core/graph/tensor.hpp"
#include "core/models/tensor_name.hpp"
#include "loaders/files/stored_tensor.hpp"

namespace tenon {

/// Null for a type that no weight can have.
const Encoding* weight_encoding_of(const StoredTensor& stored);

Tensor open_tensor(const StoredTensor& stored, const Encoding& encoding,
                   TensorForm form = TensorForm::plain, float gain_offset = 0);

/// Whether two tensors agree in encoding, shape and every byte. Stops at the first difference.
bool same_contents(const Tensor& a, const Tensor& b);

}  // namespace tenon
