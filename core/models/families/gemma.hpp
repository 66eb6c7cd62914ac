#pragma once

#include <string_view>

#include "core/models/family.hpp"
#include "core/models/model_builder.hpp"

// What Gemma 2, 3 and 4 share.

namespace tenon {

inline constexpr std::string_view gemma_defaults = R"({
  "max_position_embeddings": 131072, "num_hidden_layers": 26, "hidden_size": 2304,
  "intermediate_size": 9216, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
  "sliding_window": 4096, "sliding_window_pattern": 6, "tie_word_embeddings": true})";

/// The fields and tensor names of all three, for each to add to.
ModelFamily gemma_base(std::string_view name, Operand (*build)(ModelBuilder&));

/// The graph of Gemma 2 and 3: a scaled embedding, and a norm after each block as well as before
/// it.
Operand build_gemma(ModelBuilder& m, bool has_qk_norm);

/// GGUF files of Gemma 2 and 3 leave out the attention scale. Only the 27B models, which are told
/// by their number of layers, do not take it from the head size.
void infer_27b_attention_scale(ModelConfig& config, uint32_t layers_of_27b);

/// States that a model has no sliding window, since an absent key may mean the default one.
void write_gemma_window(const ModelConfig& config, ConfigSink& file);

}  // namespace tenon
