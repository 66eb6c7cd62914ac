#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "core/models/model_builder.hpp"

namespace tenon {

/// From a layer's normalized input to its attention, before the output projection.
using SelfAttention = std::function<Operand(Operand x, uint32_t layer)>;

/// The pre-norm decoder of Llama and its descendants, which differ in their attention: RMS norms,
/// and a gated MLP or a mixture of experts in each layer. Returns the logits.
Operand build_decoder(ModelBuilder& m, const SelfAttention& attention);

/// The same with Llama's own attention: GQA with RoPE.
Operand build_llama(ModelBuilder& m);

/// What mixes a layer's tokens: attention or a recurrence, and the role of the matrix after it.
struct Mixed {
  Operand rows;
  std::string_view projection = "attention_output";
};

/// The parts of a pre-norm layer, in a family that has more of its own than its attention.
struct LayerParts {
  std::function<Mixed(Operand x, uint32_t layer)> mixer;
  std::function<Operand(Operand x)> mlp;  ///< By default, mlp_or_moe().

  /// If given, it applies to each block's result before that joins the residual stream. `block` is
  /// "attention" or "ffn".
  std::function<Operand(const std::string& block, Operand y)> after_block;
};

/// An `after_block` for sandwich norms, whose roles are "attention_post_norm" and "ffn_post_norm".
decltype(LayerParts::after_block) post_norms(ModelBuilder& m, float epsilon);

/// From the embedded tokens to the logits.
Operand build_layers(ModelBuilder& m, Operand x, const LayerParts& parts);

}  // namespace tenon
