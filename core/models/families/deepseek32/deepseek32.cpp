// DeepSeek V3.2: V3 with DeepSeek Sparse Attention (DSA).

#include "core/models/families/deepseek2.hpp"
#include "core/models/families/deepseek32/prompts.hpp"
#include "core/models/model_builder.hpp"

namespace tenon {
namespace {

/// The scores' constant factors are left out, since they change no order.
Operand select_positions(ModelBuilder& m, Operand x, Operand query_latent, uint32_t pairing) {
  const auto& c = m.config.own<MlaConfig>();
  const WeightId frequencies = m.frequencies(m.fixed_frequencies());
  const tenon_rope_attributes rope{pairing, c.index_dim,
                                   static_cast<float>(m.config.rope.attention_factor)};
  const auto products = m.project("index_key_weights", x,
                                  {{"index_key", c.index_dim}, {"index_weights", c.index_heads}});
  const Operand key = m.layer_norm("index_key_norm", products[0], 1e-6F);
  const PoolId pool =
      m.cache_latents("index_write", m.graph.rope("index_key_rope", key, frequencies, rope));
  const Operand queries = m.project("index_query", query_latent, c.index_heads * c.index_dim);
  return m.graph.indexer("indexer", m.graph.rope("index_query_rope", queries, frequencies, rope),
                         products[1], pool, {c.index_top_k});
}

Operand build(ModelBuilder& m) { return build_dsa_decoder(m, TENON_ROPE_HALVES); }

}  // namespace

Operand build_dsa_decoder(ModelBuilder& m, uint32_t pairing) {
  const std::vector<bool>& has_indexer = m.config.own<MlaConfig>().has_indexer;
  Operand latest;
  return build_mla_decoder(m, [&](Operand x, Operand query_latent, uint32_t layer) {
    if (has_indexer.empty() || has_indexer[layer])
      return latest = select_positions(m, x, query_latent, pairing);
    for (const char* role : {"index_query", "index_key", "index_key_norm", "index_weights"})
      m.tensors.ignore(role);
    return latest;
  });
}

ModelFamily dsa_base(std::string_view name, Operand (*build)(ModelBuilder&)) {
  using C = MlaConfig;
  ModelFamily family = mla_base(name, build);
  family.declare({&C::query_rank, {"q_lora_rank"}, {"attention.q_lora_rank"}, valid_width});
  family.declare(
      {&C::index_heads, {"index_n_heads", 64}, {"attention.indexer.head_count"}, valid_heads});
  family.declare(
      {&C::index_dim, {"index_head_dim", 128}, {"attention.indexer.key_length"}, valid_head_dim});
  family.declare({&C::index_top_k, {"index_topk", 2048}, {"attention.indexer.top_k"}, valid_width});
  family.hf.tensors.insert(
      family.hf.tensors.end(),
      {
          {"layers.#.self_attn.indexer.wq_b", "layers.#.index_query"},
          {"layers.#.self_attn.indexer.wk", "layers.#.index_key"},
          {"layers.#.self_attn.indexer.k_norm", "layers.#.index_key_norm"},
          {"layers.#.self_attn.indexer.weights_proj", "layers.#.index_weights"},
      });
  family.gguf.tensors.insert(family.gguf.tensors.end(),
                             {
                                 {"blk.#.indexer.attn_q_b", "layers.#.index_query"},
                                 {"blk.#.indexer.attn_k", "layers.#.index_key"},
                                 {"blk.#.indexer.k_norm", "layers.#.index_key_norm"},
                                 {"blk.#.indexer.proj", "layers.#.index_weights"},
                             });
  return family;
}

ModelFamily deepseek32_family() {
  ModelFamily family = dsa_base("deepseek32", build);
  family.hf.model_types = {
      {.name = "deepseek_v32",
       .defaults = {R"({"max_position_embeddings": 163840})", deepseek_v3_defaults},
       .has_experts = true}};
  family.gguf.architectures = {{.name = "deepseek32", .has_experts = true}};
  family.chat_template = deepseek32_chat_template();
  return family;
}

}  // namespace tenon
