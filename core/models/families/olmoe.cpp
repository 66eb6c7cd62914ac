// OLMoE: a mixture of experts whose QK-norm spans all heads, and which may clamp Q, K and V.

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {
namespace {

struct OlmoeConfig {
  float clip_qkv = 0;  ///< If not 0, the bound on queries, keys and values.
};

Operand build(ModelBuilder& m) {
  const float limit = m.config.own<OlmoeConfig>().clip_qkv;
  const auto clamp = [&](std::string_view name, Operand x) {
    return limit > 0 ? m.graph.activation(name, x, {}, {TENON_ACTIVATION_CLAMP, limit}) : x;
  };
  return build_decoder(m, [&](Operand x, uint32_t) {
    Heads heads = m.project_heads(x);
    heads.queries = m.rms_norm("query_norm", heads.queries);
    heads.keys = m.rms_norm("key_norm", heads.keys);
    return m.attend(m.rope({clamp("query_clamp", heads.queries), clamp("key_clamp", heads.keys),
                            clamp("value_clamp", heads.values)}));
  });
}

constexpr std::string_view defaults = R"({
  "vocab_size": 50304, "max_position_embeddings": 4096, "num_hidden_layers": 16,
  "hidden_size": 2048, "intermediate_size": 2048, "num_attention_heads": 16, "rms_norm_eps": 1e-5,
  "num_experts": 64, "num_experts_per_tok": 8})";

}  // namespace

ModelFamily olmoe_family() {
  ModelFamily family{"olmoe", build};
  family.declare({&OlmoeConfig::clip_qkv, nullable("clip_qkv"), nullable("attention.clamp_kqv"),
                  valid_factor});
  family.declare_for_experts(norm_topk_prob_field(false));
  family.hf.model_types = {{.name = "olmoe", .defaults = {defaults}, .has_experts = true}};
  family.hf.biases = {attention_bias};
  family.gguf.architectures = {{.name = "olmoe", .has_experts = true}};
  return family;
}

}  // namespace tenon
