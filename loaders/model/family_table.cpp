#include "loaders/model/family_table.hpp"

#include <array>

namespace tenon {
namespace {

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
    "attn.bias",  // GPT-2's causal mask.
    "attn.masked_bias",
    "audio_tower",
    "connector",
    "image_newline",
    "multi_modal_projector",
    "vision_model",
    "vision_tower",
    "visual",
});

constexpr auto llama_names = std::to_array<TensorName>({
    {"embed_tokens", "token_embedding"},
    {"norm", "final_norm"},
    {"lm_head", "head"},
    {"layers.#.input_layernorm", "layers.#.attention_norm"},
    {"layers.#.self_attn.q_proj", "layers.#.query"},
    {"layers.#.self_attn.k_proj", "layers.#.key"},
    {"layers.#.self_attn.v_proj", "layers.#.value"},
    {"layers.#.self_attn.q_norm", "layers.#.query_norm"},
    {"layers.#.self_attn.k_norm", "layers.#.key_norm"},
    {"layers.#.self_attn.o_proj", "layers.#.attention_output"},
    {"layers.#.post_attention_layernorm", "layers.#.ffn_norm"},
    {"layers.#.mlp.gate_proj", "layers.#.gate"},
    {"layers.#.mlp.up_proj", "layers.#.up"},
    {"layers.#.mlp.down_proj", "layers.#.down"},
});

constexpr bool transposed = true;

constexpr auto gpt2_names = std::to_array<TensorName>({
    {"wte", "token_embedding"},
    {"wpe", "position_embedding"},
    {"ln_f", "final_norm"},
    {"lm_head", "head"},
    {"h.#.ln_1", "layers.#.attention_norm"},
    {"h.#.attn.c_attn", "layers.#.qkv", transposed},
    {"h.#.attn.c_proj", "layers.#.attention_output", transposed},
    {"h.#.ln_2", "layers.#.ffn_norm"},
    {"h.#.mlp.c_fc", "layers.#.up", transposed},
    {"h.#.mlp.c_proj", "layers.#.down", transposed},
});

constexpr auto gguf_names = std::to_array<TensorName>({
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
    {"blk.#.attn_output", "layers.#.attention_output"},
    {"blk.#.ffn_norm", "layers.#.ffn_norm"},
    {"blk.#.ffn_gate", "layers.#.gate"},
    {"blk.#.ffn_up", "layers.#.up"},
    {"blk.#.ffn_down", "layers.#.down"},
});

// Read as part of the config.
constexpr auto gguf_spare = std::to_array<std::string_view>({"rope_freqs.weight"});

constexpr NamingScheme llama_naming{llama_names, hf_prefixes, hf_spare};
constexpr NamingScheme gpt2_naming{gpt2_names, hf_prefixes, hf_spare};

constexpr HfKeys llama_keys{
    .context = "max_position_embeddings",
    .layers = "num_hidden_layers",
    .hidden = "hidden_size",
    .feed_forward = "intermediate_size",
    .heads = "num_attention_heads",
    .kv_heads = "num_key_value_heads",
    .head_dim = "head_dim",
    .norm_epsilon = "rms_norm_eps",
    .activation = "hidden_act",
};

constexpr HfKeys gpt2_keys{
    .context = "n_positions",
    .layers = "n_layer",
    .hidden = "n_embd",
    .feed_forward = "n_inner",
    .heads = "n_head",
    .norm_epsilon = "layer_norm_epsilon",
    .activation = "activation_function",
};

constexpr HfDefaults mistral_defaults{
    .vocabulary = 32000, .context = 131072, .feed_forward = 14336, .kv_heads = 8};

constexpr auto hf_table = std::to_array<HfFamily>({
    {.model_type = "llama",
     .family = "llama",
     .naming = llama_naming,
     .keys = llama_keys,
     .defaults = {.vocabulary = 32000, .context = 2048, .feed_forward = 11008},
     .optional_biases = true},
    {.model_type = "mistral",
     .family = "llama",
     .naming = llama_naming,
     .keys = llama_keys,
     .defaults = mistral_defaults,
     .windows = HfFamily::Windows::all_layers,
     .optional_biases = true},
    {.model_type = "ministral",
     .family = "llama",
     .naming = llama_naming,
     .keys = llama_keys,
     .defaults = mistral_defaults,
     .windows = HfFamily::Windows::all_layers,
     .optional_biases = true},
    {.model_type = "qwen2",
     .family = "qwen2",
     .naming = llama_naming,
     .keys = llama_keys,
     .defaults = {.vocabulary = 151936, .context = 32768, .feed_forward = 22016, .kv_heads = 32},
     .windows = HfFamily::Windows::upper_layers},
    {.model_type = "qwen3",
     .family = "qwen3",
     .naming = llama_naming,
     .keys = llama_keys,
     .defaults = {.vocabulary = 151936,
                  .context = 32768,
                  .feed_forward = 22016,
                  .kv_heads = 32,
                  .head_dim = 128},
     .windows = HfFamily::Windows::upper_layers,
     .optional_biases = true},
    {.model_type = "gpt2",
     .family = "gpt2",
     .naming = gpt2_naming,
     .keys = gpt2_keys,
     .defaults = {.vocabulary = 50257,
                  .context = 1024,
                  .layers = 12,
                  .hidden = 768,
                  .heads = 12,
                  .norm_epsilon = 1e-5,
                  .activation = "gelu_new",
                  .tied = true},
     .rotary = false},
});

constexpr auto gguf_table = std::to_array<GgufFamily>({
    // Converters reorder Llama's query and key rows so that each rotated pair is adjacent.
    {.architecture = "llama", .family = "llama", .rope = GgufFamily::Rope::adjacent_pairs},
    {.architecture = "qwen2", .family = "qwen2"},
    {.architecture = "qwen3", .family = "qwen3"},
    {.architecture = "gpt2",
     .family = "gpt2",
     .rope = GgufFamily::Rope::none,
     .norm_epsilon_key = "attention.layer_norm_epsilon",
     .activation = ModelConfig::Activation::gelu_tanh},
});

}  // namespace

std::span<const HfFamily> hf_families() { return hf_table; }

std::span<const GgufFamily> gguf_families() { return gguf_table; }

NamingScheme gguf_naming() { return {.names = gguf_names, .spare = gguf_spare}; }

}  // namespace tenon
