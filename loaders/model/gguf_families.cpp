// The families as GGUF files spell them.

#include <algorithm>

#include "loaders/model/family_table.hpp"

namespace tenon {
namespace {

using enum TensorForm;

// For runtimes that round activations or the cache to a fixed scale.
constexpr auto spare = std::to_array<std::string_view>({"input_scale", "k_scale", "v_scale"});

constexpr auto usual_names = std::to_array<TensorName>({
    {"token_embd", "token_embedding"},
    {"position_embd", "position_embedding"},
    {"output_norm", "final_norm"},
    {"output", "head"},
    {"blk.#.attn_norm", "layers.#.attention_norm"},
    {"blk.#.attn_q", "layers.#.query"},
    {"blk.#.attn_k", "layers.#.key"},
    {"blk.#.attn_v", "layers.#.value"},
    {"blk.#.attn_qkv", "layers.#.qkv"},
    {"blk.#.attn_q_norm", "layers.#.query_norm"},
    {"blk.#.attn_k_norm", "layers.#.key_norm"},
    {"blk.#.attn_sinks", "layers.#.sinks"},
    {"blk.#.attn_output", "layers.#.attention_output"},
    {"blk.#.ffn_norm", "layers.#.ffn_norm"},
    {"blk.#.post_attention_norm", "layers.#.ffn_norm"},
    {"blk.#.ffn_gate", "layers.#.gate"},
    {"blk.#.ffn_up", "layers.#.up"},
    {"blk.#.ffn_down", "layers.#.down"},
    {"blk.#.ffn_gate_inp", "layers.#.router"},
    {"blk.#.ffn_gate_exps", "layers.#.experts.gate", stack},
    {"blk.#.ffn_up_exps", "layers.#.experts.up", stack},
    {"blk.#.ffn_gate_up_exps", "layers.#.experts.gate_up", stack},
    {"blk.#.ffn_down_exps", "layers.#.experts.down", stack},
    {"blk.#.ffn_gate_inp_shexp", "layers.#.shared_router"},
    {"blk.#.ffn_gate_shexp", "layers.#.shared_gate"},
    {"blk.#.ffn_up_shexp", "layers.#.shared_up"},
    {"blk.#.ffn_down_shexp", "layers.#.shared_down"},
    // The first Mixtral files.
    {"blk.#.ffn_gate.#", "layers.#.experts.#.gate"},
    {"blk.#.ffn_up.#", "layers.#.experts.#.up"},
    {"blk.#.ffn_down.#", "layers.#.experts.#.down"},
});

constexpr auto phi3_names = std::to_array<TensorName>({{"blk.#.ffn_up", "layers.#.gate_up"}});

constexpr auto gpt_oss_names =
    std::to_array<TensorName>({{"blk.#.post_attention_norm", "layers.#.ffn_norm"}});

constexpr auto bert_names = std::to_array<TensorName>({
    {"token_types", "type_embedding"},
    {"token_embd_norm", "embedding_norm"},
    {"blk.#.attn_output_norm", "layers.#.attention_norm"},
    {"blk.#.layer_output_norm", "layers.#.ffn_norm"},
});

constexpr auto gemma_names = std::to_array<TensorName>({
    {"blk.#.post_attention_norm", "layers.#.attention_post_norm"},
    {"blk.#.post_ffw_norm", "layers.#.ffn_post_norm"},
    // Gemma 4.
    {"per_layer_token_embd", "layer_embedding"},
    {"per_layer_model_proj", "layer_projection"},
    {"per_layer_proj_norm", "layer_projection_norm"},
    {"blk.#.inp_gate", "layers.#.input_gate"},
    {"blk.#.proj", "layers.#.input_projection"},
    {"blk.#.post_norm", "layers.#.input_post_norm"},
    {"blk.#.layer_output_scale", "layers.#.output_scale"},
    {"blk.#.post_ffw_norm_1", "layers.#.dense_post_norm"},
    {"blk.#.pre_ffw_norm_2", "layers.#.experts_norm"},
    {"blk.#.post_ffw_norm_2", "layers.#.experts_post_norm"},
    {"blk.#.ffn_gate_inp.scale", "layers.#.router_norm"},
    {"blk.#.ffn_down_exps.scale", "layers.#.expert_scales"},
});

constexpr auto qwen3_5_names = std::to_array<TensorName>({
    {"blk.#.post_attention_norm", "layers.#.ffn_norm"},
    {"blk.#.attn_qkv", "layers.#.delta_qkv"},
    {"blk.#.attn_gate", "layers.#.delta_gate"},
    {"blk.#.attn_qkv_gate", "layers.#.delta_qkv_gate"},
    {"blk.#.ssm_beta", "layers.#.delta_beta"},
    {"blk.#.ssm_alpha", "layers.#.delta_alpha"},
    {"blk.#.ssm_beta_alpha", "layers.#.delta_beta_alpha"},
    {"blk.#.ssm_conv1d", "layers.#.delta_filter", filter},
    {"blk.#.ssm_a", "layers.#.delta_decay"},
    {"blk.#.ssm_dt", "layers.#.delta_decay"},
    {"blk.#.ssm_norm", "layers.#.delta_norm"},
    {"blk.#.ssm_out", "layers.#.delta_output"},
});

constexpr std::string_view layer_norms = R"({"attention.layer_norm_epsilon": null})";
constexpr std::string_view encoder = R"({"attention.causal": false})";
constexpr std::string_view mixtral = R"({"expert_count": 0})";
constexpr std::string_view experts = R"({"expert_count": null})";
constexpr std::string_view shared_expert = R"({
  "expert_count": null, "expert_shared_feed_forward_length": null})";
constexpr std::string_view qwen2_moe = R"({"expert_weights_norm": false})";
constexpr std::string_view olmoe = R"({"expert_weights_norm": false, "attention.clamp_kqv": 0})";

// Text has the same position on all of RoPE's axes, so their sections make no difference.
constexpr std::string_view qwen3_5 = R"({
  "full_attention_interval": 4, "rope.dimension_sections": null})";

constexpr std::string_view gpt_oss = R"({
  "attention.sliding_window_pattern": 2, "rope.scaling.yarn_truncate": false, "swiglu_clamp": 7})";

constexpr std::string_view gemma2 = R"({
  "attention.sliding_window": 4096, "attention.sliding_window_pattern": 2, "attention.scale": null,
  "attn_logit_softcapping": 50, "final_logit_softcapping": 30})";

constexpr std::string_view gemma3 = R"({
  "attention.sliding_window_pattern": 6, "attention.scale": null, "rope.freq_base_swa": 10000,
  "final_logit_softcapping": 0})";

// Ollama's files leave these out. llama.cpp's converter always writes them.
constexpr std::string_view ollama_gemma3 = R"({
  "attention.layer_norm_rms_epsilon": 1e-6, "rope.freq_base": 1e6})";

constexpr std::string_view gemma4 = R"({
  "attention.scale": 1, "attention.shared_kv_layers": 0, "expert_count": 0})";

constexpr auto silu = ModelConfig::Activation::silu;
constexpr auto gelu = ModelConfig::Activation::gelu_tanh;
constexpr auto exact_gelu = ModelConfig::Activation::gelu_erf;

constexpr auto table = std::to_array<GgufFamily>({
    // Converters reorder Llama's query and key rows so that each rotated pair is adjacent.
    {"llama", "llama", {mixtral}, {}, silu, GgufFamily::Rope::adjacent_pairs},
    {"phi3", "phi3", {}, phi3_names},
    {"olmoe", "olmoe", {olmoe, experts}},
    {"qwen2", "qwen2"},
    {"qwen2moe", "qwen2_moe", {qwen2_moe, shared_expert}},
    {"qwen3", "qwen3"},
    {"qwen3moe", "qwen3", {experts}},
    {"qwen35", "qwen3_5", {qwen3_5}, qwen3_5_names},
    {"qwen35moe", "qwen3_5", {qwen3_5, shared_expert}, qwen3_5_names},
    {"gemma2", "gemma2", {gemma2}, gemma_names, gelu},
    {"gemma3", "gemma3", {gemma3, ollama_gemma3}, gemma_names, gelu},
    {"gemma4", "gemma4", {gemma4, gemma3}, gemma_names, gelu},
    {"gpt-oss", "gpt_oss", {gpt_oss, experts}, gpt_oss_names},
    {"gpt2", "gpt2", {layer_norms}, {}, gelu, GgufFamily::Rope::none},
    {"bert", "bert", {encoder, layer_norms}, bert_names, exact_gelu, GgufFamily::Rope::none},
});

}  // namespace

std::span<const GgufFamily> gguf_families() { return table; }

NamingScheme gguf_naming(std::string_view family) {
  const auto* row = std::ranges::find(table, family, &GgufFamily::family);
  NamingScheme scheme{.usual_names = usual_names, .spare = spare, .has_scales = true};
  if (row != table.end()) scheme.own_names = row->names;
  return scheme;
}

}  // namespace tenon
