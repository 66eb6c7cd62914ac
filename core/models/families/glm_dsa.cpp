// GLM-5: DeepSeek V3.2 whose indexer rotates adjacent pairs, and may serve several layers.

#include <algorithm>

#include "core/models/families/deepseek2.hpp"

namespace tenon {
namespace {

constexpr std::string_view indexer_types_key = "attention.indexer.types";

Operand build(ModelBuilder& m) { return build_dsa_decoder(m, TENON_ROPE_ADJACENT); }

/// The layers before `offset` have an indexer, and after them each `period`-th.
std::vector<bool> periodic_indexers(uint32_t layers, uint32_t period, uint32_t offset) {
  std::vector<bool> has_indexer(layers);
  for (uint32_t layer = 0; layer < layers; ++layer)
    has_indexer[layer] = layer < offset || (layer + 1 - offset) % period == 0;
  return has_indexer;
}

std::vector<bool> listed_indexers(const ConfigSource& file, std::string_view key, uint32_t layers) {
  std::vector<std::string> types;
  if (file.is_list(key)) {
    types = *file.texts(key, layers);
  } else {
    const std::string letters = *file.text(key);
    for (const char letter : letters) types.emplace_back(1, letter);
  }
  std::vector<bool> has_indexer;
  for (const std::string& type : types) {
    has_indexer.push_back(type == "full" || type == "F");
    if (!has_indexer.back() && type != "shared" && type != "S") has_indexer.clear();
  }
  if (has_indexer.size() != layers || types.size() != layers)
    file.reject(key, "full or shared for each layer");
  return has_indexer;
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  read_hf_mla(file, config);
  std::vector<bool>& has_indexer = config.own<MlaConfig>().has_indexer;
  std::string_view key = file.has("indexer_types") ? "indexer_types" : "index_topk_pattern";
  if (file.has(key)) {
    has_indexer = listed_indexers(file, key, config.layers);
  } else {
    key = "index_skip_topk_offset";
    has_indexer = periodic_indexers(
        config.layers, std::max(file.integer("index_topk_freq", 0, max_layers).value_or(1), 1U),
        file.integer(key, 0, max_layers).value_or(2));
  }
  if (!has_indexer.front()) file.reject(key, "such that the first layer has an indexer");
}

/// Without the key, llama.cpp tells GLM-5.2 from its predecessors by its context.
void read_gguf(const ConfigSource& file, ModelConfig& config) {
  read_gguf_mla(file, config);
  std::vector<bool>& has_indexer = config.own<MlaConfig>().has_indexer;
  has_indexer =
      file.flags(indexer_types_key, config.layers)
          .value_or(periodic_indexers(config.layers, config.context < 1U << 20 ? 1 : 4, 3));
  if (!has_indexer.front())
    file.reject(indexer_types_key, "such that the first layer has an indexer");
}

void write_gguf(const ModelConfig& config, ConfigSink& file) {
  write_gguf_mla(config, file);
  file.set(indexer_types_key, config.own<MlaConfig>().has_indexer);
}

constexpr std::string_view defaults = R"({
  "vocab_size": 154880, "max_position_embeddings": 202752, "num_hidden_layers": 78,
  "hidden_size": 6144, "intermediate_size": 12288, "num_attention_heads": 64, "rms_norm_eps": 1e-5,
  "q_lora_rank": 2048, "qk_nope_head_dim": 192, "v_head_dim": 256, "n_group": 1, "topk_group": 1,
  "index_n_heads": 32})";

}  // namespace

ModelFamily glm_dsa_family() {
  ModelFamily family = dsa_base("glm_dsa", build);
  family.hf.model_types = {
      {.name = "glm_moe_dsa", .defaults = {defaults, deepseek_v3_defaults}, .has_experts = true}};
  family.hf.read = read_hf;
  family.gguf.architectures = {{.name = "glm-dsa", .has_experts = true}};
  family.gguf.read = read_gguf;
  family.gguf.write = write_gguf;
  return family;
}

}  // namespace tenon
