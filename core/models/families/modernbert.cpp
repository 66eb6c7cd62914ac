// ModernBERT: a pre-norm encoder with RoPE and GeGLU. Two layers of three see only a window.

#include "core/models/encoder.hpp"
#include "core/models/mlp.hpp"

namespace tenon {
namespace {

Operand build(ModelBuilder& m) {
  const auto norm = [&](std::string_view role, Operand x) {
    return m.layer_norm(role, x, {}, Bias::optional);
  };
  Operand x = norm("embedding_norm", m.embed_tokens());
  for (uint32_t layer = 0; layer < m.config.layers; ++layer) {
    m.enter_layer(layer);
    const Operand normed = layer == 0 ? x : norm("attention_norm", x);
    x = m.add_attention(x, m.attend(m.rope(m.project_heads(normed))));
    x = m.graph.add("ffn_residual", x, gated_mlp(m, norm("ffn_norm", x), m.config.feed_forward));
  }
  m.enter_layer(std::nullopt);
  return m.head(norm("final_norm", x));
}

bool slides(const ConfigSource& file, const ModelConfig& /*config*/, uint32_t layer) {
  return layer % file.required_integer("global_attn_every_n_layers", 1, max_layers) != 0;
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  if (file.has("rope_scaling")) {
    file.refuse("rope_scaling", "give it for each type of layer, in rope_parameters");
  }
  centre_windows(config);
}

/// Here a period begins with its global layer, and does not end with it.
void read_gguf(const ConfigSource& file, ModelConfig& config) {
  constexpr std::string_view key = "attention.sliding_window_pattern";
  if (config.windows.empty() || file.is_list(key)) return;
  const uint32_t period = file.required_integer(key, 0, max_layers);
  const uint32_t window = config.windows.front();
  for (uint32_t layer = 0; period != 0 && layer < config.layers; ++layer) {
    config.windows[layer] = layer % period == 0 ? 0 : window;
  }
}

constexpr std::string_view hf_defaults = R"({
  "vocab_size": 50368, "max_position_embeddings": 8192, "num_hidden_layers": 22, "hidden_size": 768,
  "intermediate_size": 1152, "num_attention_heads": 12, "global_attn_every_n_layers": 3,
  "local_attention": 128, "rope_theta": 160000, "local_rope_theta": 10000,
  "classifier_pooling": "cls", "classifier_activation": "gelu"})";

constexpr std::string_view gguf_defaults = R"({
  "attention.sliding_window_pattern": 3, "rope.freq_base_swa": 10000,
  "classifier.pooling_type": 1, "classifier.activation": "gelu"})";

}  // namespace

ModelFamily modernbert_family() {
  ModelFamily family = encoder_base("modernbert", build);
  family.declare(layer_norm_epsilon_field({"norm_eps", 1e-5}));
  family.declare(
      {&ModelConfig::activation, {"hidden_activation", "gelu"}, {"hidden_activation", "gelu"}});

  family.hf.model_types = {{"modernbert",
                            {hf_defaults},
                            LayerPattern{.includes = slides, .window_key = "local_attention"}}};
  family.hf.aliases = {{"rope_theta", "global_rope_theta"}};
  family.hf.local_theta_key = "local_rope_theta";
  family.hf.tokenizer = {.ignores_class = true};
  family.hf.tensors = {
      {"embeddings.tok_embeddings", "token_embedding"},
      {"embeddings.norm", "embedding_norm"},
      {"layers.#.attn_norm", "layers.#.attention_norm"},
      {"layers.#.attn.Wqkv", "layers.#.qkv"},
      {"layers.#.attn.Wo", "layers.#.attention_output"},
      {"layers.#.mlp_norm", "layers.#.ffn_norm"},
      {"layers.#.mlp.Wi", "layers.#.gate_up"},
      {"layers.#.mlp.Wo", "layers.#.down"},
      {"final_norm", "final_norm"},
      {"head.dense", "classifier_dense"},
      {"head.norm", "classifier_norm"},
      {"classifier", "classifier"},
  };
  family.hf.spare_tensors = {"decoder"};  // The head of pretraining.
  family.hf.read = read_hf;

  family.gguf.architectures = {{.name = "modern-bert", .is_encoder = true}};
  family.gguf.defaults = gguf_defaults;
  family.gguf.has_local_rope = true;
  family.gguf.tensors = {
      {"token_embd_norm", "embedding_norm"},
      {"blk.#.ffn_norm", "layers.#.ffn_norm"},
      {"blk.#.layer_output_norm", "layers.#.ffn_norm"},
      {"blk.#.ffn_up", "layers.#.gate_up"},
  };
  family.gguf.read = read_gguf;
  return family;
}

}  // namespace tenon
