// BERT, RoBERTa and XLM-RoBERTa: encoders with learned positions and token types.

#include "core/models/encoder.hpp"

namespace tenon {
namespace {

Operand build(ModelBuilder& m) {
  const Operand tokens = m.embed_tokens();
  const Operand positions = embed_positions(m);
  const Operand embedding = m.graph.add("embedding", add_token_types(m, tokens), positions);
  return build_post_norm_encoder(m, embedding, Bias::required,
                                 [&](const Heads& heads) { return m.attend(heads); });
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  static constexpr auto variants = std::to_array<ConfigSource::Unsupported>({
      {"is_decoder", "false", "BERT as a decoder"},
      {"position_embedding_type", R"("absolute")", "relative positions"},
  });
  file.refuse_any(variants);
  if (file.text("model_type") == "bert") return;
  skip_positions(file, file.integer("pad_token_id", 0, max_positions).value_or(1), config);
}

constexpr std::string_view defaults = R"({
  "vocab_size": 30522, "max_position_embeddings": 512, "num_hidden_layers": 12, "hidden_size": 768,
  "intermediate_size": 3072, "num_attention_heads": 12})";

}  // namespace

ModelFamily bert_family() {
  ModelFamily family = encoder_base("bert", build);
  family.has_rope = false;
  declare_token_types(family);
  family.hf.model_types = {
      {.name = "bert", .defaults = {defaults}, .tokenizer = {{"BertTokenizer"}}},
      {.name = "roberta",
       .defaults = {R"({"vocab_size": 50265})", defaults},
       .tokenizer = {{"RobertaTokenizer"}}},
      {.name = "xlm-roberta", .defaults = {defaults}, .tokenizer = {{"XLMRobertaTokenizer"}}},
  };
  family.hf.prefixes = {"bert.", "roberta."};
  family.hf.tensors.insert(
      family.hf.tensors.end(),
      {
          {"encoder.layer.#.attention.self.query", "layers.#.query"},
          {"encoder.layer.#.attention.self.key", "layers.#.key"},
          {"encoder.layer.#.attention.self.value", "layers.#.value"},
          {"encoder.layer.#.attention.output.dense", "layers.#.attention_output"},
          {"encoder.layer.#.attention.output.LayerNorm", "layers.#.attention_norm"},
      });
  family.hf.read = read_hf;
  declare_skipped_positions(family);
  return family;
}

}  // namespace tenon
