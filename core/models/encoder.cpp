#include "core/models/encoder.hpp"

#include <algorithm>
#include <utility>

#include "core/graph/float_rows.hpp"
#include "core/graph/ports.hpp"
#include "core/models/mlp.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

struct EncoderConfig {
  uint32_t type_vocab_size = 0;
  uint32_t unused_positions = 0;

  /// RoBERTa's padding token takes no position, but an embedding of its own. Else that is empty.
  uint32_t padding_token = 0;
  std::vector<float> padding_embedding;
};

/// Gives every row the first row of `source`.
Operand everywhere(ModelBuilder& m, std::string_view name, const Tensor& source) {
  Tensor table = source;
  table.rows = m.config.context;
  table.read = [source](size_t /*first_row*/, std::span<std::byte> out) {
    for (; !out.empty(); out = out.subspan(source.row_bytes())) {
      source.read(0, out.first(source.row_bytes()));
    }
  };
  return m.graph.embed(name, m.graph.add_weight(table), {TENON_EMBED_BY_POSITION});
}

void drop_unused_positions(Checkpoint& checkpoint) {
  auto& own = checkpoint.config.own<EncoderConfig>();
  const uint32_t unused = own.unused_positions;
  const auto table = checkpoint.tensors.find("position_embedding.weight");
  if (table == checkpoint.tensors.end() || table->second.rows <= unused || unused == 0) return;
  own.padding_token = unused - 1;
  own.padding_embedding = float_rows(table->second, own.padding_token, 1);
  table->second = slice_rows(table->second, unused, table->second.rows - unused);
}

constexpr std::string_view padding_token_key = "position.padding_token";
constexpr std::string_view padding_embedding_key = "position.padding_embedding";

void read_gguf_padding(const ConfigSource& file, ModelConfig& config) {
  auto embedding = file.numbers(padding_embedding_key, config.hidden, -max_factor, max_factor);
  if (!embedding) return;
  auto& own = config.own<EncoderConfig>();
  own.padding_token = file.required_integer(padding_token_key, 0, max_width);
  own.padding_embedding = *std::move(embedding);
}

void write_gguf_padding(const ModelConfig& config, ConfigSink& file) {
  const auto& own = config.own<EncoderConfig>();
  if (own.padding_embedding.empty()) return;
  file.set(padding_token_key, own.padding_token);
  file.set(padding_embedding_key, own.padding_embedding);
}

}  // namespace

ModelFamily encoder_base(std::string_view name, Operand (*build)(ModelBuilder&)) {
  ModelFamily family{.name = name, .build = build, .fields = transformer_fields()};
  family.declare(layer_norm_epsilon_field({"layer_norm_eps", 1e-12}));
  family.declare({&ModelConfig::activation, {"hidden_act", "gelu"}, always("gelu")});
  family.hf.is_encoder = true;
  family.hf.tensors = {
      {"embeddings.word_embeddings", "token_embedding"},
      {"embeddings.position_embeddings", "position_embedding"},
      {"embeddings.LayerNorm", "embedding_norm"},
      {"encoder.layer.#.intermediate.dense", "layers.#.up"},
      {"encoder.layer.#.output.dense", "layers.#.down"},
      {"encoder.layer.#.output.LayerNorm", "layers.#.ffn_norm"},
      {"pooler.dense", "classifier_dense"},
      {"classifier.dense", "classifier_dense"},
      {"classifier.out_proj", "classifier"},
      {"classifier", "classifier"},
  };
  // All but the first are heads of pretraining.
  family.hf.spare_tensors = {"embeddings.position_ids", "cls.predictions", "cls.seq_relationship",
                             "lm_head"};
  family.gguf.architectures = {{.name = name, .is_encoder = true}};
  family.gguf.tensors = {
      {"token_embd_norm", "embedding_norm"},
      {"blk.#.attn_output_norm", "layers.#.attention_norm"},
      {"blk.#.layer_output_norm", "layers.#.ffn_norm"},
  };
  return family;
}

void declare_token_types(ModelFamily& family) {
  family.declare({&EncoderConfig::type_vocab_size,
                  {"type_vocab_size", 2},
                  {"tokenizer.ggml.token_type_count"},
                  valid_width});
  family.hf.tensors.push_back({"embeddings.token_type_embeddings", "type_embedding"});
  family.gguf.tensors.push_back({"token_types", "type_embedding"});
}

Operand add_token_types(ModelBuilder& m, Operand x) {
  const Tensor& types = m.tensors.weight(
      "type_embedding", m.config.own<EncoderConfig>().type_vocab_size, m.config.hidden);
  Operand type = everywhere(m, "type_embedding", types);
  if (m.config.reranks() && types.rows > 1) {
    std::vector<float> change = float_rows(types, 1, 1);
    std::ranges::transform(change, float_rows(types, 0, 1), change.begin(), std::minus());
    const Operand to_second = everywhere(m, "type_change", tensor_from_floats(types.name, change));
    const Operand is_second = m.program.add_input(ports::token_type, 1);
    type = m.graph.add("token_type", type, m.graph.mul("own_type_change", to_second, is_second));
  }
  return m.graph.add("typed_embedding", x, type);
}

Operand embed_positions(ModelBuilder& m) {
  const auto& own = m.config.own<EncoderConfig>();
  if (own.padding_embedding.empty())
    return m.embed("position_embedding", m.config.context, m.config.hidden,
                   TENON_EMBED_BY_POSITION);
  const Tensor& table = m.tensors.weight("position_embedding", m.config.context, m.config.hidden);
  return m.graph.add_lookup(table.columns, [own, table] {
    return [own, rows = float_rows(table, 0, table.rows)](std::span<const TokenId> tokens,
                                                          size_t /*first*/, std::span<float> out) {
      const size_t width = own.padding_embedding.size();
      const float* next = rows.data();
      for (size_t i = 0; i < tokens.size(); ++i) {
        const bool is_padding = std::cmp_equal(tokens[i], own.padding_token);
        std::copy_n(is_padding ? own.padding_embedding.data() : next, width, &out[i * width]);
        if (!is_padding) next += width;
      }
    };
  });
}

Operand build_post_norm_encoder(ModelBuilder& m, Operand embedding, Bias bias,
                                const std::function<Operand(Heads)>& attend) {
  const ModelConfig& c = m.config;
  if (c.reranks() && c.embedding->dense.empty() && !m.tensors.has("classifier_dense")) {
    fail(ErrorKind::invalid_file,
         "{} lacks the dense layer before its classifier, without which its scores are wrong. "
         "llama.cpp's converter drops that layer of BERT: use the model's folder, or make a GGUF "
         "file with `tenon quantize`",
         m.source());
  }
  const auto mlp = [&](Operand x) {
    if (m.tensors.has("gate")) return gated_mlp(m, x, c.feed_forward);
    return m.project("down", m.activate(m.project("up", x, c.feed_forward, bias)), c.hidden, bias);
  };
  Operand x = m.layer_norm("embedding_norm", embedding);
  for (uint32_t layer = 0; layer < c.layers; ++layer) {
    m.enter_layer(layer);
    x = m.layer_norm("attention_norm", m.add_attention(x, attend(m.project_heads(x, bias)), bias));
    x = m.layer_norm("ffn_norm", m.graph.add("ffn_residual", x, mlp(x)));
  }
  m.enter_layer(std::nullopt);
  return m.head(x);
}

void skip_positions(const ConfigSource& file, uint32_t padding_token, ModelConfig& config) {
  const uint32_t unused = config.own<EncoderConfig>().unused_positions = padding_token + 1;
  if (config.context <= unused) file.reject("max_position_embeddings", "above pad_token_id + 1");
  config.context -= unused;
}

void declare_skipped_positions(ModelFamily& family) {
  family.hf.after_tensors = drop_unused_positions;
  family.gguf.read = read_gguf_padding;
  family.gguf.write = write_gguf_padding;
}

void centre_windows(ModelConfig& config) {
  for (uint32_t& window : config.windows) window = window == 0 ? 0 : window / 2 + 1;
}

}  // namespace tenon
