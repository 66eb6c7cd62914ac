// The families as Hugging Face folders spell them.

#include <algorithm>

#include "loaders/model/family_table.hpp"

namespace tenon {
namespace {

using enum TensorForm;

// Models with an image encoder wrap the language model, in an order that changed over the years.
constexpr auto prefixes = std::to_array<std::string_view>({
    "model.language_model.",
    "model.text_model.",
    "language_model.model.",
    "language_model.",
    "model.",
    "transformer.",
    "bert.",
});

constexpr auto spare = std::to_array<std::string_view>({
    "rotary_emb.inv_freq",
    "attn.bias",  // GPT-2's causal mask.
    "attn.masked_bias",
    "embeddings.position_ids",
    "pooler",  // This and the next two are BERT's pretraining heads, which no embedding uses.
    "cls.predictions",
    "cls.seq_relationship",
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

constexpr auto usual_names = std::to_array<TensorName>({
    {"embed_tokens", "token_embedding"},
    {"norm", "final_norm", gain},
    {"lm_head", "head"},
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
    {"layers.#.mlp.experts.#.gate_proj", "layers.#.experts.#.gate"},
    {"layers.#.mlp.experts.#.up_proj", "layers.#.experts.#.up"},
    {"layers.#.mlp.experts.#.down_proj", "layers.#.experts.#.down"},
    {"layers.#.mlp.experts.gate_up_proj", "layers.#.experts.gate_up", stack},
    {"layers.#.mlp.experts.down_proj", "layers.#.experts.down", stack},
    {"layers.#.mlp.shared_expert.gate_proj", "layers.#.shared_gate"},
    {"layers.#.mlp.shared_expert.up_proj", "layers.#.shared_up"},
    {"layers.#.mlp.shared_expert.down_proj", "layers.#.shared_down"},
    {"layers.#.mlp.shared_expert_gate", "layers.#.shared_router"},
    {"layers.#.block_sparse_moe.gate", "layers.#.router"},
    {"layers.#.block_sparse_moe.experts.#.w1", "layers.#.experts.#.gate"},
    {"layers.#.block_sparse_moe.experts.#.w3", "layers.#.experts.#.up"},
    {"layers.#.block_sparse_moe.experts.#.w2", "layers.#.experts.#.down"},
});

constexpr auto bert_names = std::to_array<TensorName>({
    {"embeddings.word_embeddings", "token_embedding"},
    {"embeddings.position_embeddings", "position_embedding"},
    {"embeddings.token_type_embeddings", "type_embedding"},
    {"embeddings.LayerNorm", "embedding_norm"},
    {"encoder.layer.#.attention.self.query", "layers.#.query"},
    {"encoder.layer.#.attention.self.key", "layers.#.key"},
    {"encoder.layer.#.attention.self.value", "layers.#.value"},
    {"encoder.layer.#.attention.output.dense", "layers.#.attention_output"},
    {"encoder.layer.#.attention.output.LayerNorm", "layers.#.attention_norm"},
    {"encoder.layer.#.intermediate.dense", "layers.#.up"},
    {"encoder.layer.#.output.dense", "layers.#.down"},
    {"encoder.layer.#.output.LayerNorm", "layers.#.ffn_norm"},
});

constexpr auto gpt2_names = std::to_array<TensorName>({
    {"wte", "token_embedding"},
    {"wpe", "position_embedding"},
    {"ln_f", "final_norm"},
    {"h.#.ln_1", "layers.#.attention_norm"},
    {"h.#.attn.c_attn", "layers.#.qkv", transposed},
    {"h.#.attn.c_proj", "layers.#.attention_output", transposed},
    {"h.#.ln_2", "layers.#.ffn_norm"},
    {"h.#.mlp.c_fc", "layers.#.up", transposed},
    {"h.#.mlp.c_proj", "layers.#.down", transposed},
});

constexpr auto gemma_names = std::to_array<TensorName>({
    {"layers.#.post_attention_layernorm", "layers.#.attention_post_norm", gain},
    {"layers.#.pre_feedforward_layernorm", "layers.#.ffn_norm", gain},
    {"layers.#.post_feedforward_layernorm", "layers.#.ffn_post_norm", gain},
    // Gemma 4.
    {"embed_tokens_per_layer", "layer_embedding"},
    {"per_layer_model_projection", "layer_projection"},
    {"per_layer_projection_norm", "layer_projection_norm"},
    {"layers.#.per_layer_input_gate", "layers.#.input_gate"},
    {"layers.#.per_layer_projection", "layers.#.input_projection"},
    {"layers.#.post_per_layer_input_norm", "layers.#.input_post_norm"},
    {"layers.#.layer_scalar", "layers.#.output_scale"},
    {"layers.#.post_feedforward_layernorm_1", "layers.#.dense_post_norm"},
    {"layers.#.pre_feedforward_layernorm_2", "layers.#.experts_norm"},
    {"layers.#.post_feedforward_layernorm_2", "layers.#.experts_post_norm"},
    {"layers.#.router.proj", "layers.#.router"},
    {"layers.#.router.scale", "layers.#.router_norm"},
    {"layers.#.router.per_expert_scale", "layers.#.expert_scales"},
    {"layers.#.experts.#.gate_proj", "layers.#.experts.#.gate"},
    {"layers.#.experts.#.up_proj", "layers.#.experts.#.up"},
    {"layers.#.experts.#.down_proj", "layers.#.experts.#.down"},
    {"layers.#.experts.gate_up_proj", "layers.#.experts.gate_up", stack},
    {"layers.#.experts.down_proj", "layers.#.experts.down", stack},
});

constexpr auto gpt_oss_names = std::to_array<TensorName>({
    {"layers.#.self_attn.sinks", "layers.#.sinks"},
    {"layers.#.mlp.router", "layers.#.router"},
    {"layers.#.mlp.experts.gate_up_proj", "layers.#.experts.interleaved", transposed_stack},
    {"layers.#.mlp.experts.down_proj", "layers.#.experts.down", transposed_stack},
});

constexpr auto qwen3_5_names = std::to_array<TensorName>({
    {"layers.#.linear_attn.in_proj_qkv", "layers.#.delta_qkv"},
    {"layers.#.linear_attn.in_proj_z", "layers.#.delta_gate"},
    {"layers.#.linear_attn.in_proj_a", "layers.#.delta_alpha"},
    {"layers.#.linear_attn.in_proj_b", "layers.#.delta_beta"},
    {"layers.#.linear_attn.conv1d", "layers.#.delta_filter", filter},
    {"layers.#.linear_attn.A_log", "layers.#.delta_decay", log_decay},
    {"layers.#.linear_attn.dt", "layers.#.delta_decay"},
    {"layers.#.linear_attn.norm", "layers.#.delta_norm"},  // Alone, this gain has no offset.
    {"layers.#.linear_attn.out_proj", "layers.#.delta_output"},
});

constexpr std::string_view usual = R"({
  "num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": null,
  "num_attention_heads": 32, "num_key_value_heads": null, "head_dim": null, "hidden_act": "silu",
  "rms_norm_eps": 1e-6, "rope_theta": 10000, "tie_word_embeddings": false})";

constexpr std::string_view bert = R"({
  "vocab_size": 30522, "max_position_embeddings": 512, "num_hidden_layers": 12, "hidden_size": 768,
  "intermediate_size": 3072, "num_attention_heads": 12, "hidden_act": "gelu",
  "layer_norm_eps": 1e-12, "type_vocab_size": 2})";

constexpr std::string_view gpt2 = R"({
  "vocab_size": 50257, "n_positions": 1024, "n_layer": 12, "n_embd": 768, "n_inner": null,
  "n_head": 12, "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
  "tie_word_embeddings": true})";

constexpr std::string_view llama = R"({
  "vocab_size": 32000, "max_position_embeddings": 2048, "intermediate_size": 11008,
  "attention_bias": false, "mlp_bias": false})";

constexpr std::string_view mistral = R"({
  "vocab_size": 32000, "max_position_embeddings": 131072, "intermediate_size": 14336,
  "num_key_value_heads": 8, "sliding_window": 4096, "attention_bias": false, "mlp_bias": false})";

constexpr std::string_view mixtral = R"({
  "sliding_window": null, "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_local_experts": 8,
  "num_experts_per_tok": 2})";

constexpr std::string_view phi3 = R"({
  "vocab_size": 32064, "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
  "hidden_size": 3072, "intermediate_size": 8192, "rms_norm_eps": 1e-5, "sliding_window": null})";

constexpr std::string_view olmoe = R"({
  "vocab_size": 50304, "max_position_embeddings": 4096, "num_hidden_layers": 16,
  "hidden_size": 2048, "intermediate_size": 2048, "num_attention_heads": 16, "rms_norm_eps": 1e-5,
  "attention_bias": false, "clip_qkv": null, "num_experts": 64, "num_experts_per_tok": 8,
  "norm_topk_prob": false})";

constexpr std::string_view qwen2 = R"({
  "vocab_size": 151936, "max_position_embeddings": 32768, "intermediate_size": 22016,
  "num_key_value_heads": 32, "use_sliding_window": false, "sliding_window": 4096,
  "max_window_layers": 28})";

constexpr std::string_view qwen2_moe = R"({
  "num_hidden_layers": 24, "hidden_size": 2048, "intermediate_size": 5632,
  "num_attention_heads": 16, "num_key_value_heads": 16, "qkv_bias": true,
  "sliding_window_pattern": 2, "num_experts": 60, "num_experts_per_tok": 4, "norm_topk_prob": false,
  "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632})";

constexpr std::string_view qwen3 = R"({
  "head_dim": 128, "attention_bias": false, "mlp_bias": false})";

constexpr std::string_view qwen3_moe = R"({
  "vocab_size": 151936, "max_position_embeddings": 32768, "num_hidden_layers": 24,
  "hidden_size": 2048, "intermediate_size": 6144, "num_key_value_heads": 4, "attention_bias": false,
  "use_sliding_window": false, "sliding_window": 4096, "num_experts": 128, "num_experts_per_tok": 8,
  "norm_topk_prob": false, "moe_intermediate_size": 768})";

constexpr std::string_view qwen3_5 = R"({
  "vocab_size": 248320, "max_position_embeddings": 32768, "intermediate_size": 12288,
  "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256, "attention_bias": false,
  "partial_rotary_factor": 0.25, "full_attention_interval": 4, "linear_conv_kernel_dim": 4,
  "linear_num_key_heads": 16, "linear_key_head_dim": 128, "linear_num_value_heads": 32,
  "linear_value_head_dim": 128})";

constexpr std::string_view qwen3_5_moe = R"({
  "num_hidden_layers": 40, "hidden_size": 2048, "num_key_value_heads": 2, "num_experts": 256,
  "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512})";

constexpr std::string_view gpt_oss = R"({
  "vocab_size": 201088, "max_position_embeddings": 131072, "num_hidden_layers": 36,
  "hidden_size": 2880, "intermediate_size": 2880, "num_attention_heads": 64,
  "num_key_value_heads": 8, "head_dim": 64, "rms_norm_eps": 1e-5, "attention_bias": true,
  "sliding_window": 128, "sliding_window_pattern": 2, "num_local_experts": 128,
  "num_experts_per_tok": 4, "swiglu_limit": 7, "swiglu_alpha": 1.702, "rope_theta": 150000,
  "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                      "original_max_position_embeddings": 4096}})";

constexpr std::string_view gemma = R"({
  "max_position_embeddings": 131072, "num_hidden_layers": 26, "hidden_size": 2304,
  "intermediate_size": 9216, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
  "hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6, "attention_bias": false,
  "sliding_window": 4096, "sliding_window_pattern": 6, "rope_theta": 10000,
  "final_logit_softcapping": null, "tie_word_embeddings": true})";

constexpr std::string_view gemma2 = R"({
  "vocab_size": 256000, "max_position_embeddings": 8192, "sliding_window_pattern": 2,
  "query_pre_attn_scalar": 256, "attn_logit_softcapping": 50, "final_logit_softcapping": 30})";

constexpr std::string_view gemma3 = R"({
  "vocab_size": 262208, "query_pre_attn_scalar": 256, "rope_theta": 1e6,
  "rope_local_base_freq": 10000})";

constexpr std::string_view gemma4 = R"({
  "vocab_size": 262144, "num_hidden_layers": 30, "sliding_window": 512, "global_head_dim": 512,
  "num_global_key_value_heads": null, "per_layer_config": null, "attention_k_eq_v": false,
  "num_kv_shared_layers": 0, "use_double_wide_mlp": false, "hidden_size_per_layer_input": 256,
  "enable_moe_block": false, "num_experts": null, "top_k_experts": null,
  "moe_intermediate_size": null,
  "rope_parameters": {
    "sliding_attention": {"rope_type": "default", "rope_theta": 10000},
    "full_attention": {"rope_type": "proportional", "rope_theta": 1e6,
                       "partial_rotary_factor": 0.25}}})";

constexpr std::string_view gemma4_unified = R"({
  "max_position_embeddings": 262144, "sliding_window": 1024, "hidden_size_per_layer_input": 0})";

constexpr auto table = std::to_array<HfFamily>({
    {"llama", "llama", {llama, usual}},
    {"mistral", "llama", {mistral, usual}},
    {"ministral", "llama", {mistral, usual}},
    {"mixtral", "llama", {mixtral, mistral, usual}},
    {"phi3", "phi3", {phi3, usual}},
    {"olmoe", "olmoe", {olmoe, usual}},
    {"qwen2", "qwen2", {qwen2, usual}},
    {"qwen2_moe", "qwen2_moe", {qwen2_moe, qwen2, usual}},
    {"qwen3", "qwen3", {qwen3, qwen2, usual}},
    {"qwen3_moe", "qwen3", {qwen3_moe, usual}},
    {"qwen3_5_text", "qwen3_5", {qwen3_5, usual}, qwen3_5_names, 1},
    {"qwen3_5_moe_text", "qwen3_5", {qwen3_5_moe, qwen3_5, usual}, qwen3_5_names, 1},
    {"gemma2", "gemma2", {gemma2, gemma}, gemma_names, 1},
    {"gemma3_text", "gemma3", {gemma3, gemma}, gemma_names, 1},
    {"gemma4_text", "gemma4", {gemma4, gemma}, gemma_names},
    {"gemma4_unified_text", "gemma4", {gemma4_unified, gemma4, gemma}, gemma_names},
    {"gpt_oss", "gpt_oss", {gpt_oss, usual}, gpt_oss_names},
    {"gpt2", "gpt2", {gpt2}, gpt2_names},
    {"bert", "bert", {bert}, bert_names},
});

}  // namespace

std::span<const HfFamily> hf_families() { return table; }

NamingScheme hf_naming(std::string_view family) {
  const auto* row = std::ranges::find(table, family, &HfFamily::family);
  if (row == table.end()) return {{}, usual_names, prefixes, spare};
  return {row->names, usual_names, prefixes, spare, row->gain_offset};
}

}  // namespace tenon
