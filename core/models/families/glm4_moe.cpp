// GLM-4.5 to 4.7: a mixture with sigmoid scores and shared experts, and RoPE on half of each head.

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {
namespace {

struct Glm4MoeConfig {
  bool use_qk_norm = false;
  uint32_t shared_experts = 0;  ///< They are stored as one, of their joint width.
};

Operand build(ModelBuilder& m) {
  return build_decoder(m, [&](Operand x, uint32_t) {
    const Heads heads = m.project_heads(x);
    return m.attend(m.rope(m.config.own<Glm4MoeConfig>().use_qk_norm ? m.qk_norm(heads) : heads));
  });
}

void derive_shared_width(const ConfigSource& /*file*/, ModelConfig& config) {
  config.experts.shared_width = config.own<Glm4MoeConfig>().shared_experts * config.experts.width;
}

constexpr std::string_view defaults = R"({
  "vocab_size": 151552, "max_position_embeddings": 131072, "num_hidden_layers": 46,
  "intermediate_size": 10944, "num_attention_heads": 96, "num_key_value_heads": 8,
  "rms_norm_eps": 1e-5, "partial_rotary_factor": 0.5, "n_routed_experts": 128,
  "num_experts_per_tok": 8, "moe_intermediate_size": 1408, "num_nextn_predict_layers": 1})";

}  // namespace

ModelFamily glm4_moe_family() {
  using C = Glm4MoeConfig;
  ModelFamily family{"glm4_moe", build};
  family.declare({&C::use_qk_norm, {"use_qk_norm", false}, derived});
  family.expert_fields = sigmoid_moe_fields();
  family.declare_for_experts(
      {&C::shared_experts, {"n_shared_experts", 1}, {"expert_shared_count"}, {0, 64}});
  family.declare_for_experts(dense_layers_field("first_k_dense_replace", 1));

  family.hf.model_types = {{.name = "glm4_moe", .defaults = {defaults}, .has_experts = true}};
  family.hf.expert_count_key = "n_routed_experts";
  family.hf.biases = {{"attention_bias", {"query", "key", "value"}}};
  family.hf.read = derive_shared_width;

  family.gguf.architectures = {{.name = "glm4moe", .has_experts = true}};
  family.gguf.tensors = {{"blk.#.post_attention_norm", "layers.#.ffn_norm"}};
  family.gguf.read = derive_shared_width;
  family.gguf.after_tensors = [](Checkpoint& checkpoint) {
    checkpoint.config.own<C>().use_qk_norm =
        checkpoint.tensors.contains("layers.0.query_norm.weight");
  };
  return family;
}

}  // namespace tenon
