#pragma once

#include "core/graph/tensor.hpp"
#include "loaders/files/stored_tensor.hpp"

namespace tenon {

/// How a file holds a weight, where that is not how a Checkpoint wants it.
enum class TensorForm {
  plain,             ///< A vector, which is widened to f32, or a matrix with one row per output.
  transposed,        ///< A matrix with one row per input.
  stack,             ///< A matrix for each expert. They become one, each under the other.
  transposed_stack,  ///< The same, of transposed matrices.
  vectors,           ///< A vector for each expert. They become the rows of an f32 matrix.
  gain,              ///< A norm's weights, which some families store less an offset.
  log_decay,         ///< The logarithms of negated rates.
  filter,            ///< A row of taps for each channel. It becomes a vector, [taps][channels].
};

float bf16_to_float(uint16_t bits);
float f16_to_float(uint16_t bits);

Tensor open_tensor(const StoredTensor& stored, const Encoding& encoding,
                   TensorForm form = TensorForm::plain, float gain_offset = 0);

/// Whether two tensors agree in encoding, shape and every byte. Stops at the first difference.
bool same_contents(const Tensor& a, const Tensor& b);

}  // namespace tenon
