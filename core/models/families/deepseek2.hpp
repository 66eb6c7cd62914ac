// Multi-head latent attention (MLA), and the indexer that makes it sparse.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "core/models/family.hpp"

namespace tenon {

struct MlaConfig {
  uint32_t query_rank = 0;  ///< 0 if the queries come from one matrix.
  uint32_t nope_dim = 0;    ///< The part of a head's query and key that RoPE leaves alone.
  uint32_t value_dim = 0;
  uint32_t shared_experts = 0;
  bool interleaves_rope = true;
  float mscale_all_dim = 0;  ///< How strongly YaRN sharpens the scores.

  // DeepSeek Sparse Attention (DSA): a token attends to the top k that an indexer scores highest.
  uint32_t index_heads = 0;
  uint32_t index_dim = 0;
  uint32_t index_top_k = 0;
  std::vector<bool> has_indexer;  ///< By layer. One without takes the latest selection.
};

/// From a layer's input and its queries' latent, the positions that each row attends to.
using Selector = std::function<Operand(Operand x, Operand query_latent, uint32_t layer)>;

Operand build_mla_decoder(ModelBuilder& m, const Selector& select = {});

/// All but its model types and architectures.
ModelFamily mla_base(std::string_view name, Operand (*build)(ModelBuilder&));

/// The same with DSA. Its indexer rotates pairs as `pairing`, a TENON_ROPE_ constant, says.
Operand build_dsa_decoder(ModelBuilder& m, uint32_t pairing);
ModelFamily dsa_base(std::string_view name, Operand (*build)(ModelBuilder&));

void read_hf_mla(const ConfigSource& file, ModelConfig& config);
void read_gguf_mla(const ConfigSource& file, ModelConfig& config);
void write_gguf_mla(const ModelConfig& config, ConfigSink& file);

inline constexpr std::string_view deepseek_v3_defaults = R"({
  "vocab_size": 129280, "max_position_embeddings": 4096, "num_hidden_layers": 61,
  "hidden_size": 7168, "intermediate_size": 18432, "num_attention_heads": 128, "q_lora_rank": 1536,
  "n_routed_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 2048, "n_group": 8,
  "topk_group": 4, "routed_scaling_factor": 2.5, "first_k_dense_replace": 3,
  "num_nextn_predict_layers": 1})";

}  // namespace tenon
