// BERT: an encoder with learned positions, and a layer norm after each residual sum.

#include "core/models/family.hpp"
#include "core/models/model_builder.hpp"

namespace tenon {
namespace {

struct BertConfig {
  uint32_t type_vocab_size = 0;  ///< The kinds of segment. Every token is of the first.
};

constexpr Bias biased = Bias::required;

/// A table that gives every position the first row of `source`.
Tensor first_row_everywhere(const Tensor& source, uint32_t positions) {
  Tensor table = source;
  table.rows = positions;
  table.read = [source](size_t /*first_row*/, std::span<std::byte> out) {
    for (; !out.empty(); out = out.subspan(source.row_bytes())) {
      source.read(0, out.first(source.row_bytes()));
    }
  };
  return table;
}

Operand embed(ModelBuilder& m) {
  const ModelConfig& config = m.config;
  const Tensor& types =
      m.tensors.weight("type_embedding", config.own<BertConfig>().type_vocab_size, config.hidden);
  const Operand tokens = m.embed_tokens();
  const Operand positions =
      m.embed("position_embedding", config.context, config.hidden, TENON_EMBED_BY_POSITION);
  const Operand type = m.graph.embed(
      "type_embedding", m.graph.add_weight(first_row_everywhere(types, config.context)),
      {TENON_EMBED_BY_POSITION});
  const Operand typed = m.graph.add("typed_embedding", tokens, type);
  return m.layer_norm("embedding_norm", m.graph.add("embedding", typed, positions));
}

Operand build(ModelBuilder& m) {
  Operand x = embed(m);
  for (uint32_t layer = 0; layer < m.config.layers; ++layer) {
    m.enter_layer(layer);
    x = m.add_attention(x, m.attend(m.project_heads(x, biased)), biased);
    x = m.layer_norm("attention_norm", x);
    const Operand up = m.project("up", x, m.config.feed_forward, biased);
    const Operand down = m.project("down", m.activate(up), m.config.hidden, biased);
    x = m.layer_norm("ffn_norm", m.graph.add("ffn_residual", x, down));
  }
  m.enter_layer(std::nullopt);
  return m.head(x);
}

/// A model that names no pooling gets the one that sentence-transformers gives it.
void make_encoder(ModelConfig& config) {
  config.is_encoder = true;
  if (!config.embedding) config.embedding = EmbeddingConfig{.normalizes = false};
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  static constexpr auto variants = std::to_array<ConfigSource::Unsupported>({
      {"is_decoder", "false", "BERT as a decoder"},
      {"position_embedding_type", R"("absolute")", "relative positions"},
  });
  file.refuse_any(variants);
  make_encoder(config);
}

void read_gguf(const ConfigSource& file, ModelConfig& config) {
  if (file.flag("attention.causal") == true) {
    file.refuse("attention.causal", "there is no support for BERT as a decoder");
  }
  make_encoder(config);
}

constexpr std::string_view defaults = R"({
  "vocab_size": 30522, "max_position_embeddings": 512, "num_hidden_layers": 12, "hidden_size": 768,
  "intermediate_size": 3072, "num_attention_heads": 12})";

}  // namespace

ModelFamily bert_family() {
  ModelFamily family{
      .name = "bert", .build = build, .fields = transformer_fields(), .has_rope = false};
  family.declare(layer_norm_epsilon_field({"layer_norm_eps", 1e-12}));
  family.declare({&ModelConfig::activation, {"hidden_act", "gelu"}, always("gelu")});
  family.declare({&BertConfig::type_vocab_size,
                  {"type_vocab_size", 2},
                  {"tokenizer.ggml.token_type_count"},
                  valid_width});

  family.hf.model_types = {{"bert", {defaults}}};
  family.hf.tokenizer = {"BertTokenizer"};
  family.hf.only_embeds = true;
  family.hf.tensors = {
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
  };
  // The last two are the pretraining heads, which no embedding uses.
  family.hf.spare_tensors = {"embeddings.position_ids", "cls.predictions", "cls.seq_relationship"};
  family.hf.read = read_hf;

  family.gguf.architectures = {{"bert"}};
  family.gguf.tensors = {
      {"token_types", "type_embedding"},
      {"token_embd_norm", "embedding_norm"},
      {"blk.#.attn_output_norm", "layers.#.attention_norm"},
      {"blk.#.layer_output_norm", "layers.#.ffn_norm"},
  };
  family.gguf.read = read_gguf;
  return family;
}

}  // namespace tenon
