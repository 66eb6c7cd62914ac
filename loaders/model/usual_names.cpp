// The tensor names that most families share, in each format. A family's file has its own.

#include <array>

#include "core/models/family.hpp"
#include "loaders/model/tensor_names.hpp"

namespace tenon {
namespace {

using enum TensorForm;

// Models with an image encoder wrap the language model, in an order that changed over the years.
constexpr auto hf_prefixes = std::to_array<std::string_view>({
    "model.language_model.",
    "model.text_model.",
    "language_model.model.",
    "language_model.",
    "model.",
    "transformer.",
});

constexpr auto hf_spare = std::to_array<std::string_view>({
    "rotary_emb.inv_freq",
    "mtp",  // Layers that draft further tokens.
    "audio_tower",
    "connector",
    "embed_audio",
    "embed_vision",
    "image_newline",
    "multi_modal_projector",
    "vision_embedder",
    "vision_model",
    "vision_tower",
    "visual",
});

// sentence-transformers passes over these when it embeds. Only encoders have the last two.
constexpr auto classifier_parts = std::to_array<std::string_view>({"pooler", "classifier", "head"});

constexpr auto hf_names = std::to_array<TensorName>({
    {"embed_tokens", "token_embedding"},
    {"norm", "final_norm", gain},
    {"lm_head", "head"},
    {"dense_#.linear", "dense_#"},
    {"layers.#.input_layernorm", "layers.#.attention_norm", gain},
    {"layers.#.self_attn.q_proj", "layers.#.query"},
    {"layers.#.self_attn.k_proj", "layers.#.key"},
    {"layers.#.self_attn.v_proj", "layers.#.value"},
    {"layers.#.self_attn.qkv_proj", "layers.#.qkv"},
    {"layers.#.self_attn.q_norm", "layers.#.query_norm", gain},
    {"layers.#.self_attn.k_norm", "layers.#.key_norm", gain},
    {"layers.#.self_attn.o_proj", "layers.#.attention_output"},
    {"layers.#.post_attention_layernorm", "layers.#.ffn_norm", gain},
    {"layers.#.mlp.gate_proj", "layers.#.gate"},
    {"layers.#.mlp.up_proj", "layers.#.up"},
    {"layers.#.mlp.gate_up_proj", "layers.#.gate_up"},
    {"layers.#.mlp.down_proj", "layers.#.down"},
    {"layers.#.mlp.gate", "layers.#.router"},
    {"layers.#.mlp.gate.e_score_correction", "layers.#.selection"},
    {"layers.#.mlp.experts.#.gate_proj", "layers.#.experts.#.gate"},
    {"layers.#.mlp.experts.#.up_proj", "layers.#.experts.#.up"},
    {"layers.#.mlp.experts.#.down_proj", "layers.#.experts.#.down"},
    {"layers.#.mlp.experts.gate_up_proj", "layers.#.experts.gate_up", stack},
    {"layers.#.mlp.experts.down_proj", "layers.#.experts.down", stack},
    {"layers.#.mlp.shared_expert.gate_proj", "layers.#.shared_gate"},
    {"layers.#.mlp.shared_expert.up_proj", "layers.#.shared_up"},
    {"layers.#.mlp.shared_expert.down_proj", "layers.#.shared_down"},
    {"layers.#.mlp.shared_expert_gate", "layers.#.shared_router"},
    {"layers.#.mlp.shared_experts.gate_proj", "layers.#.shared_gate"},
    {"layers.#.mlp.shared_experts.up_proj", "layers.#.shared_up"},
    {"layers.#.mlp.shared_experts.down_proj", "layers.#.shared_down"},
});

// For runtimes that round activations or the cache to a fixed scale.
constexpr auto gguf_spare = std::to_array<std::string_view>({"input_scale", "k_scale", "v_scale"});

constexpr auto matrix_scalars = std::to_array<std::string_view>({".scale"});

constexpr auto gguf_names = std::to_array<TensorName>({
    {"token_embd", "token_embedding"},
    {"position_embd", "position_embedding"},
    {"output_norm", "final_norm"},
    {"output", "head"},
    {"dense_#", "dense_#"},
    {"cls", "classifier_dense"},
    {"cls.norm", "classifier_norm"},
    {"cls.output", "classifier"},
    {"blk.#.attn_norm", "layers.#.attention_norm"},
    {"blk.#.attn_q", "layers.#.query"},
    {"blk.#.attn_k", "layers.#.key"},
    {"blk.#.attn_v", "layers.#.value"},
    {"blk.#.attn_qkv", "layers.#.qkv"},
    {"blk.#.attn_q_norm", "layers.#.query_norm"},
    {"blk.#.attn_k_norm", "layers.#.key_norm"},
    {"blk.#.attn_gate", "layers.#.attention_gate"},
    {"blk.#.attn_output", "layers.#.attention_output"},
    {"blk.#.ffn_norm", "layers.#.ffn_norm"},
    {"blk.#.post_attention_norm", "layers.#.ffn_norm"},
    {"blk.#.ffn_gate", "layers.#.gate"},
    {"blk.#.ffn_up", "layers.#.up"},
    {"blk.#.ffn_down", "layers.#.down"},
    {"blk.#.ffn_gate_inp", "layers.#.router"},
    {"blk.#.exp_probs_b", "layers.#.selection"},
    {"blk.#.ffn_gate_exps", "layers.#.experts.gate", stack},
    {"blk.#.ffn_up_exps", "layers.#.experts.up", stack},
    {"blk.#.ffn_gate_up_exps", "layers.#.experts.gate_up", stack},
    {"blk.#.ffn_down_exps", "layers.#.experts.down", stack},
    {"blk.#.ffn_gate_inp_shexp", "layers.#.shared_router"},
    {"blk.#.ffn_gate_shexp", "layers.#.shared_gate"},
    {"blk.#.ffn_up_shexp", "layers.#.shared_up"},
    {"blk.#.ffn_down_shexp", "layers.#.shared_down"},
});

}  // namespace

NamingScheme hf_naming(const ModelConfig& config) {
  const HfFormat& own = family_of(config).hf;
  NamingScheme scheme{.own_names = own.tensors,
                      .usual_names = hf_names,
                      .own_prefixes = own.prefixes,
                      .prefixes = hf_prefixes,
                      .own_spare = own.spare_tensors,
                      .usual_spare = hf_spare,
                      .gain_offset = own.gain_offset};
  if (!config.reranks()) {
    scheme.spare_head =
        std::span(classifier_parts).first(own.is_encoder ? classifier_parts.size() : 1);
  }
  scheme.scalar_endings = matrix_scalars;
  if (const auto hook = own.is_stack_transposed) {
    scheme.is_stack_transposed = [hook, config](auto role, auto shape) {
      return hook(role, shape, config);
    };
  }
  return scheme;
}

NamingScheme gguf_naming(const ModelConfig& config) {
  return {.own_names = family_of(config).gguf.tensors,
          .usual_names = gguf_names,
          .usual_spare = gguf_spare,
          .scalar_endings = matrix_scalars};
}

}  // namespace tenon
