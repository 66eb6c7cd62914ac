// What BERT and the encoders after it share.
#pragma once

#include <functional>

#include "core/models/family.hpp"
#include "core/models/model_builder.hpp"

namespace tenon {

/// An encoder with layer norms and GELU, whose GGUF architecture has the family's name.
ModelFamily encoder_base(std::string_view name, Operand (*build)(ModelBuilder&));

/// Adds the fields and tensor names of BERT's token types.
void declare_token_types(ModelFamily& family);

/// Adds each row's token type: the first, except in the second text of a reranker's pair.
Operand add_token_types(ModelBuilder& m, Operand x);

/// Each row's learned position.
Operand embed_positions(ModelBuilder& m);

/// BERT's layers, with a layer norm after each residual sum. The MLP is gated if it has a gate.
Operand build_post_norm_encoder(ModelBuilder& m, Operand embedding, Bias bias,
                                const std::function<Operand(Heads)>& attend);

/// RoBERTa and MPNet count positions from one past their padding token, which itself takes none.
/// This takes the unused ones off the context. The declared hooks take them off the table.
void skip_positions(const ConfigSource& file, uint32_t padding_token, ModelConfig& config);
void declare_skipped_positions(ModelFamily& family);

/// For windows that a file gives by their width on both sides of a position.
void centre_windows(ModelConfig& config);

}  // namespace tenon
