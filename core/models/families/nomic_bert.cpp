// nomic-embed-text: BERT with RoPE and SwiGLU, and without biases.

#include "core/models/encoder.hpp"

namespace tenon {
namespace {

Operand build(ModelBuilder& m) {
  return build_post_norm_encoder(m, add_token_types(m, m.embed_tokens()), Bias::optional,
                                 [&](const Heads& heads) { return m.attend(m.rope(heads)); });
}

/// The settings of the model's own code, which transformers ignores.
void refuse_variants(const ConfigSource& file, ModelConfig& /*config*/) {
  static constexpr auto variants = std::to_array<ConfigSource::Unsupported>({
      {"activation_function", R"("swiglu")", "an MLP other than SwiGLU"},
      {"causal", "false", "this model as a decoder"},
      {"moe_every_n_layers", "0", "mixtures of experts"},
      {"parallel_block", "false", "attention in parallel with the MLP"},
      {"prenorm", "false", "norms before the blocks"},
      {"rotary_emb_fraction", "1", "RoPE on a part of each head"},
      {"rotary_emb_interleaved", "false", "interleaved RoPE"},
      {"rotary_emb_scale_base", "null", "xPos"},
      {"use_rms_norm", "false", "RMS norms"},
  });
  file.refuse_any(variants);
}

constexpr std::string_view defaults = R"({
  "vocab_size": 30528, "max_position_embeddings": 2048, "num_hidden_layers": 12, "hidden_size": 768,
  "intermediate_size": 3072, "num_attention_heads": 12, "rope_theta": 1000})";

}  // namespace

ModelFamily nomic_bert_family() {
  ModelFamily family = encoder_base("nomic_bert", build);
  declare_token_types(family);
  family.declare({&ModelConfig::activation, {"hidden_act", "silu"}, always("silu")});
  family.declare({&ModelConfig::head_dim, nullable("head_dim"), derived, valid_head_dim});
  family.hf.model_types = {{"nomic_bert", {defaults}}};
  family.hf.aliases = {{"hidden_size", "n_embd"},
                       {"intermediate_size", "n_inner"},
                       {"layer_norm_eps", "layer_norm_epsilon"},
                       {"max_position_embeddings", "max_trained_positions"},
                       {"num_attention_heads", "n_head"},
                       {"num_hidden_layers", "n_layer"},
                       {"rope_theta", "rotary_emb_base"}};
  family.hf.tokenizer = {"BertTokenizer"};
  family.hf.prefixes = {"nomic_bert.", "bert."};
  family.hf.tensors.insert(family.hf.tensors.end(),
                           {
                               {"emb_ln", "embedding_norm"},
                               {"encoder.layers.#.attn.Wqkv", "layers.#.qkv"},
                               {"encoder.layers.#.attn.out_proj", "layers.#.attention_output"},
                               {"encoder.layers.#.norm1", "layers.#.attention_norm"},
                               {"encoder.layers.#.mlp.fc11", "layers.#.up"},
                               {"encoder.layers.#.mlp.fc12", "layers.#.gate"},
                               {"encoder.layers.#.mlp.fc2", "layers.#.down"},
                               {"encoder.layers.#.norm2", "layers.#.ffn_norm"},
                               {"layers.#.post_attention_layernorm", "layers.#.attention_norm"},
                               {"layers.#.post_mlp_layernorm", "layers.#.ffn_norm"},
                           });
  family.hf.read = refuse_variants;
  family.gguf.architectures = {{.name = "nomic-bert", .is_encoder = true}};
  return family;
}

}  // namespace tenon
