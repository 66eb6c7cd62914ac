#include "tests/support/tiny_model_folder.hpp"

#include <random>
#include <vector>

#include "tests/loaders/safetensors/safetensors_bytes.hpp"

namespace tenon::testing {
namespace {

constexpr uint32_t hidden = TinyModel::hidden;
constexpr uint32_t heads = 2;
constexpr uint32_t feed_forward = 96;

class Weights {
 public:
  /// Uniform in (-scale, scale), from a generator that every standard library defines alike.
  std::vector<float> random(size_t count, float scale) {
    std::vector<float> values(count);
    for (float& value : values) value = scale * (static_cast<float>(random_() >> 8) * 0x1p-23F - 1);
    return values;
  }

  void add(const std::string& name, const std::string& shape, const std::vector<float>& values) {
    const auto* bytes = reinterpret_cast<const char*>(values.data());
    entries.push_back({name + ".weight", shape, {bytes, values.size() * sizeof(float)}});
  }

  void add_matrix(const std::string& name, uint32_t rows, uint32_t columns) {
    add(name, fmt::format("{}, {}", rows, columns), random(size_t{rows} * columns, 0.06F));
  }

  void add_norm(const std::string& name) {
    add(name, std::to_string(hidden), std::vector<float>(hidden, 1));
  }

  std::vector<SafetensorsEntry> entries;

 private:
  std::mt19937 random_{1};
};

/// The layers change an embedding little, so a head row that copies one fires after its token.
void follow_script(const TinyModel& model, const std::vector<float>& embedding,
                   std::vector<float>& head) {
  if (model.script.empty()) return;
  std::vector<size_t> chain{TinyModel::assistant};
  for (const char byte : model.script) chain.push_back(static_cast<uint8_t>(byte));
  chain.push_back(model.repeats_script ? chain[1] : size_t{TinyModel::eos});
  for (size_t at = 1; at < chain.size(); ++at) {
    for (size_t i = 0; i < hidden; ++i) {
      head[chain[at] * hidden + i] += 2 * embedding[chain[at - 1] * hidden + i];
    }
  }
}

std::string weights_file(const TinyModel& model) {
  Weights weights;
  const std::vector<float> embedding = weights.random(size_t{TinyModel::vocabulary} * hidden, 1);
  std::vector<float> head = weights.random(embedding.size(), 0.25F);
  follow_script(model, embedding, head);
  const std::string table = fmt::format("{}, {}", TinyModel::vocabulary, hidden);
  weights.add("model.embed_tokens", table, embedding);
  weights.add("lm_head", table, head);
  weights.add_norm("model.norm");
  for (uint32_t layer = 0; layer < model.layers; ++layer) {
    const std::string prefix = fmt::format("model.layers.{}.", layer);
    weights.add_norm(prefix + "input_layernorm");
    weights.add_norm(prefix + "post_attention_layernorm");
    weights.add_matrix(prefix + "self_attn.q_proj", hidden, hidden);
    weights.add_matrix(prefix + "self_attn.k_proj", hidden / heads, hidden);
    weights.add_matrix(prefix + "self_attn.v_proj", hidden / heads, hidden);
    weights.add_matrix(prefix + "self_attn.o_proj", hidden, hidden);
    weights.add_matrix(prefix + "mlp.gate_proj", feed_forward, hidden);
    weights.add_matrix(prefix + "mlp.up_proj", feed_forward, hidden);
    weights.add_matrix(prefix + "mlp.down_proj", hidden, feed_forward);
  }
  return safetensors_bytes(weights.entries);
}

std::string config_file(const TinyModel& model) {
  return fmt::format(
      R"({{"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": {},
           "hidden_size": {}, "intermediate_size": {}, "num_hidden_layers": {},
           "num_attention_heads": {}, "num_key_value_heads": 1, "max_position_embeddings": {},
           "rms_norm_eps": 1e-5, "rope_theta": 10000.0, "tie_word_embeddings": false,
           "bos_token_id": {}, "eos_token_id": {}}})",
      TinyModel::vocabulary, hidden, feed_forward, model.layers, heads, model.context,
      TinyModel::bos, TinyModel::eos);
}

/// Byte-level BPE spells a byte as itself if that is printable, and else as the next from U+0100.
std::string byte_vocabulary() {
  std::string entries;
  for (int byte = 0, spare = 0x100; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    entries +=
        fmt::format(R"({}"\u{:04x}": {})", byte > 0 ? ", " : "", printable ? byte : spare++, byte);
  }
  return entries;
}

std::string control_tokens() {
  std::string entries;
  TokenId id = TinyModel::bos;
  for (const char* text : {"<s>", "</s>", "<|user|>", "<|assistant|>"}) {
    entries += fmt::format(R"({}{{"id": {}, "content": "{}", "special": true, "normalized": false,
                                  "single_word": false, "lstrip": false, "rstrip": false}})",
                           entries.empty() ? "" : ", ", id++, text);
  }
  return entries;
}

std::string tokenizer_file() {
  const std::string byte_level =
      R"({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false})";
  const std::string add_bos = R"({"type": "TemplateProcessing", "pair": [],
      "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}},
                 {"Sequence": {"id": "A", "type_id": 0}}],
      "special_tokens": {"<s>": {"id": "<s>", "ids": [256], "tokens": ["<s>"]}}})";
  return fmt::format(R"({{"version": "1.0", "added_tokens": [{0}], "pre_tokenizer": {1},
                          "decoder": {1}, "post_processor": {2},
                          "model": {{"type": "BPE", "vocab": {{{3}}}, "merges": []}}}})",
                     control_tokens(), byte_level, add_bos, byte_vocabulary());
}

}  // namespace

TinyModelFolder::TinyModelFolder(const TinyModel& model) {
  write("config.json", config_file(model));
  write("model.safetensors", weights_file(model));
  if (!model.generation_config.empty()) write("generation_config.json", model.generation_config);
  if (!model.has_tokenizer) return;
  write("tokenizer.json", tokenizer_file());
  write("tokenizer_config.json", R"({"bos_token": "<s>", "eos_token": "</s>"})");
  if (!model.chat_template.empty()) write("chat_template.jinja", model.chat_template);
}

}  // namespace tenon::testing
