// MPNet: RoBERTa without token types, and with T5's relative position bias in every layer.

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/graph/float_rows.hpp"
#include "core/models/encoder.hpp"

namespace tenon {
namespace {

/// Half are for earlier keys, and half for later ones.
constexpr uint32_t buckets = 32;

/// From this distance on, all keys on one side share a bucket.
constexpr int reach = 91;

/// Distances below 8 have a bucket each, and from there, each doubling has two.
uint32_t bucket_of(int distance) {
  const auto apart = static_cast<uint32_t>(std::abs(distance));
  const uint32_t own = apart < 8 ? apart : 7 + std::bit_width(apart * apart / 64);
  return std::min(own, buckets / 2 - 1) + (distance > 0 ? buckets / 2 : 0);
}

/// The table is read when the weights are, and not for a plan.
WeightId bias_by_distance(ModelBuilder& m) {
  const Tensor& table = m.tensors.weight("relative_bias", buckets, m.config.heads);
  const auto read = [table](size_t /*first_row*/, std::span<std::byte> out) {
    const std::vector<float> by_bucket = float_rows(table, 0, buckets);
    std::vector<float> biases;
    for (uint32_t head = 0; head < table.columns; ++head) {
      for (int distance = -reach; distance <= reach; ++distance) {
        biases.push_back(by_bucket[bucket_of(distance) * table.columns + head]);
      }
    }
    std::ranges::copy(std::as_bytes(std::span(biases)), out.begin());
  };
  return m.graph.add_weight(
      {table.name, &f32_encoding(), 1, table.columns * (2 * reach + 1), read});
}

Operand build(ModelBuilder& m) {
  const ScoreWeights bias{.relative_bias = bias_by_distance(m)};
  const Operand tokens = m.embed_tokens();
  const Operand embedding = m.graph.add("embedding", tokens, embed_positions(m));
  return build_post_norm_encoder(m, embedding, Bias::required,
                                 [&](const Heads& heads) { return m.attend(heads, bias); });
}

constexpr std::string_view defaults = R"({
  "vocab_size": 30527, "max_position_embeddings": 512, "num_hidden_layers": 12, "hidden_size": 768,
  "intermediate_size": 3072, "num_attention_heads": 12})";

}  // namespace

ModelFamily mpnet_family() {
  ModelFamily family = encoder_base("mpnet", build);
  family.has_rope = false;
  family.hf.model_types = {{"mpnet", {defaults}}};
  family.hf.tokenizer = {"MPNetTokenizer"};
  family.hf.prefixes = {"mpnet."};
  family.hf.tensors.insert(family.hf.tensors.end(),
                           {
                               {"encoder.relative_attention_bias", "relative_bias"},
                               {"encoder.layer.#.attention.attn.q", "layers.#.query"},
                               {"encoder.layer.#.attention.attn.k", "layers.#.key"},
                               {"encoder.layer.#.attention.attn.v", "layers.#.value"},
                               {"encoder.layer.#.attention.attn.o", "layers.#.attention_output"},
                               {"encoder.layer.#.attention.LayerNorm", "layers.#.attention_norm"},
                           });
  family.hf.read = [](const ConfigSource& file, ModelConfig& config) {
    skip_positions(file, 1, config);  // Whatever pad_token_id says, as in transformers.
  };
  declare_skipped_positions(family);
  family.gguf.tensors.push_back({"attn_rel_b", "relative_bias"});
  return family;
}

}  // namespace tenon
