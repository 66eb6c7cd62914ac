// GPT-2: learned positions, layer norms, and a bias on every product.

#include "core/models/family.hpp"
#include "core/models/model_builder.hpp"

namespace tenon {
namespace {

constexpr Bias biased = Bias::required;

Operand attention(ModelBuilder& m, Operand x) {
  const uint32_t width = m.config.hidden;
  const Operand qkv = m.project("qkv", x, 3 * width, biased);
  return m.attend({qkv.slice(0, width), qkv.slice(width, width), qkv.slice(2 * width, width)});
}

Operand mlp(ModelBuilder& m, Operand x) {
  const Operand up = m.project("up", x, m.config.feed_forward, biased);
  return m.project("down", m.activate(up), m.config.hidden, biased);
}

Operand build(ModelBuilder& m) {
  const Operand tokens = m.embed_tokens();
  const Operand positions =
      m.embed("position_embedding", m.config.context, m.config.hidden, TENON_EMBED_BY_POSITION);
  Operand x = m.graph.add("embedding", tokens, positions);
  for (uint32_t layer = 0; layer < m.config.layers; ++layer) {
    m.enter_layer(layer);
    x = m.add_attention(x, attention(m, m.layer_norm("attention_norm", x)), biased);
    x = m.graph.add("ffn_residual", x, mlp(m, m.layer_norm("ffn_norm", x)));
  }
  m.enter_layer(std::nullopt);
  return m.head(m.layer_norm("final_norm", x), "final_norm");
}

constexpr std::string_view defaults = R"({
  "vocab_size": 50257, "max_position_embeddings": 1024, "num_hidden_layers": 12, "hidden_size": 768,
  "num_attention_heads": 12, "tie_word_embeddings": true})";

}  // namespace

ModelFamily gpt2_family() {
  using enum TensorForm;
  ModelFamily family{
      .name = "gpt2", .build = build, .fields = transformer_fields(), .has_rope = false};
  family.declare({&ModelConfig::feed_forward, nullable("n_inner"), derived, valid_width});
  family.declare(layer_norm_epsilon_field({"layer_norm_epsilon", 1e-5}));
  family.declare(
      {&ModelConfig::activation, {"activation_function", "gelu_new"}, always("gelu_new")});

  family.hf.model_types = {{"gpt2", {defaults}}};
  family.hf.tokenizer = {"GPT2Tokenizer"};
  family.hf.aliases = {
      {"max_position_embeddings", "n_positions"},
      {"num_hidden_layers", "n_layer"},
      {"hidden_size", "n_embd"},
      {"num_attention_heads", "n_head"},
  };
  family.hf.tensors = {
      {"wte", "token_embedding"},
      {"wpe", "position_embedding"},
      {"ln_f", "final_norm"},
      {"h.#.ln_1", "layers.#.attention_norm"},
      {"h.#.attn.c_attn", "layers.#.qkv", transposed},
      {"h.#.attn.c_proj", "layers.#.attention_output", transposed},
      {"h.#.ln_2", "layers.#.ffn_norm"},
      {"h.#.mlp.c_fc", "layers.#.up", transposed},
      {"h.#.mlp.c_proj", "layers.#.down", transposed},
  };
  family.hf.spare_tensors = {"attn.bias", "attn.masked_bias"};  // The causal mask.

  family.gguf.architectures = {{"gpt2"}};
  return family;
}

}  // namespace tenon
