// gpt-oss: attention with sinks, and experts with biases in every layer.

#include "core/models/family.hpp"
#include "core/models/mlp.hpp"
#include "core/models/model_builder.hpp"

namespace tenon {
namespace {

struct GptOssConfig {
  float swiglu_limit = 0;  ///< If not 0, the experts' SwiGLU is clamped here.
  float swiglu_alpha = 0;  ///< The slope of the clamped SwiGLU's sigmoid.
};

Operand build(ModelBuilder& m) {
  MoeOptions experts{.bias = Bias::required};
  if (const auto [limit, alpha] = m.config.own<GptOssConfig>(); limit > 0) {
    experts.activation = {TENON_ACTIVATION_CLAMPED_SWIGLU, limit, alpha};
  }
  Operand x = m.embed_tokens();
  for (uint32_t layer = 0; layer < m.config.layers; ++layer) {
    m.enter_layer(layer);
    const Heads heads = m.rope(m.project_heads(m.rms_norm("attention_norm", x)));
    x = m.add_attention(x, m.attend(heads, {.sinks = m.vector("sinks", m.config.heads)}));
    const Operand normed = m.rms_norm("ffn_norm", x);
    x = m.graph.add("ffn_residual", x, moe(m, normed, normed, experts));
  }
  m.enter_layer(std::nullopt);
  return m.head(m.rms_norm("final_norm", x));
}

constexpr std::string_view defaults = R"({
  "vocab_size": 201088, "max_position_embeddings": 131072, "num_hidden_layers": 36,
  "hidden_size": 2880, "intermediate_size": 2880, "num_attention_heads": 64,
  "num_key_value_heads": 8, "head_dim": 64, "rms_norm_eps": 1e-5, "attention_bias": true,
  "sliding_window": 128, "sliding_window_pattern": 2, "num_experts": 128, "num_experts_per_tok": 4,
  "rope_theta": 150000,
  "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                      "original_max_position_embeddings": 4096}})";

}  // namespace

ModelFamily gpt_oss_family() {
  using enum TensorForm;
  ModelFamily family{"gpt_oss", build};
  family.declare_for_experts({&GptOssConfig::swiglu_limit,
                              {"swiglu_limit", 7},
                              nullable("swiglu_clamp", 7),
                              valid_factor});
  family.declare_for_experts(
      {&GptOssConfig::swiglu_alpha, {"swiglu_alpha", 1.702}, always(1.702), valid_factor});

  family.hf.model_types = {{.name = "gpt_oss",
                            .defaults = {defaults},
                            .layers = interleaved_windows(),
                            .has_experts = true}};
  family.hf.biases = {attention_bias};
  family.hf.tensors = {
      {"layers.#.self_attn.sinks", "layers.#.sinks"},
      {"layers.#.mlp.router", "layers.#.router"},
      {"layers.#.mlp.experts.gate_up_proj", "layers.#.experts.interleaved", transposed_stack},
      {"layers.#.mlp.experts.down_proj", "layers.#.experts.down", transposed_stack},
  };

  family.gguf.architectures = {{.name = "gpt-oss", .has_experts = true}};
  family.gguf.defaults =
      R"({"attention.sliding_window_pattern": 2, "rope.scaling.yarn_truncate": false})";
  family.gguf.tensors = {
      {"blk.#.attn_sinks", "layers.#.sinks"},
      {"blk.#.post_attention_norm", "layers.#.ffn_norm"},
  };
  return family;
}

}  // namespace tenon
