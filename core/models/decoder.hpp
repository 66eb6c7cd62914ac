#pragma once

#include <cstdint>
#include <functional>

#include "core/models/model_builder.hpp"

namespace tenon {

/// From a layer's normalized input to its attention, before the output projection.
using SelfAttention = std::function<Operand(Operand x, uint32_t layer)>;

/// The pre-norm decoder of Llama and its descendants, which differ in their attention: RMS norms,
/// and a gated MLP or a mixture of experts in each layer. Returns the logits.
Operand build_decoder(ModelBuilder& m, const SelfAttention& attention);

/// The same with Llama's own attention: GQA with RoPE.
Operand build_llama(ModelBuilder& m);

}  // namespace tenon
