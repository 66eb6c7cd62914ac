// MiniMax M2: a mixture with sigmoid scores, whose QK-norm spans all heads.

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {
namespace {

Operand build(ModelBuilder& m) {
  return build_decoder(m, [&](Operand x, uint32_t) {
    const auto [queries, keys, values] = m.project_heads(x);
    return m.attend(
        m.rope({m.rms_norm("query_norm", queries), m.rms_norm("key_norm", keys), values}));
  });
}

/// The settings of the model's own code, which transformers ignores.
void refuse_variants(const ConfigSource& file, ModelConfig& /*config*/) {
  static constexpr auto variants = std::to_array<ConfigSource::Unsupported>({
      {"qk_norm_type", R"("per_layer")", "another kind of QK-norm"},
      {"use_qk_norm", "true", "this model without QK-norm"},
      {"use_routing_bias", "true", "this model without a routing bias"},
  });
  file.refuse_any(variants);
}

constexpr std::string_view defaults = R"({
  "vocab_size": 200064, "max_position_embeddings": 196608, "num_hidden_layers": 62,
  "hidden_size": 3072, "intermediate_size": 1536, "num_attention_heads": 48,
  "num_key_value_heads": 8, "head_dim": 128, "rope_theta": 5e6, "num_experts": 256,
  "num_experts_per_tok": 8})";

}  // namespace

ModelFamily minimax_m2_family() {
  ModelFamily family{"minimax_m2", build};
  family.declare_for_experts(scoring_field(TENON_SCORE_SIGMOID));
  family.hf.model_types = {{.name = "minimax_m2", .defaults = {defaults}, .has_experts = true}};
  family.hf.rotary_dim_key = "rotary_dim";
  family.hf.tensors = {
      {"layers.#.block_sparse_moe.gate", "layers.#.router"},
      {"layers.#.block_sparse_moe.e_score_correction", "layers.#.selection"},
      {"layers.#.mlp.e_score_correction", "layers.#.selection"},
      {"layers.#.block_sparse_moe.experts.#.w1", "layers.#.experts.#.gate"},
      {"layers.#.block_sparse_moe.experts.#.w3", "layers.#.experts.#.up"},
      {"layers.#.block_sparse_moe.experts.#.w2", "layers.#.experts.#.down"},
  };
  family.hf.read = refuse_variants;
  family.gguf.architectures = {{.name = "minimax-m2", .has_experts = true}};
  return family;
}

}  // namespace tenon
