// Qwen4 and Qwen3.8-Flash-Next: Qwen3.5 with gated residual streams, sparse attention and n-gram
// embeddings. These are its settings and names; graph.cpp has its graph.

#include "core/models/families/qwen4/qwen4.hpp"

#include <algorithm>

#include "core/models/families/qwen3_5.hpp"
#include "core/models/roles.hpp"

namespace tenon {
namespace {

using Config = Qwen4Config;

constexpr uint32_t max_ngram_size = Lookup::max_lookback + 1;

const ModelFamily& qwen3_5() {
  static const ModelFamily family = qwen3_5_family();
  return family;
}

void check_budget(const ConfigSource& file, std::string_view key, const Config& c) {
  if (c.index_budget % c.index_block != 0) file.reject(key, "a multiple of the compress ratio");
}

/// `first` is the number of the first layer.
void read_ngram_layers(const ConfigSource& file, std::string_view key, uint32_t first,
                       ModelConfig& config) {
  const auto layers = file.integers(key, file.length(key), first, first + config.layers - 1);
  for (const uint32_t layer : layers.value_or(std::vector<uint32_t>()))
    config.own<Config>().ngram_layers[layer - first] = {};
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  auto& c = config.own<Config>();
  config.images.rope_sections = {11, 11, 10};
  const std::string gate = file.text("output_gate_type").value_or("silu");
  if (gate != "silu" && gate != "sigmoid")
    file.refuse("output_gate_type", "the supported gates are silu and sigmoid");
  c.has_sigmoid_gate = gate == "sigmoid";
  if (!file.equals("indexer_kv_heads", "1")) file.reject("indexer_kv_heads", "1");
  check_budget(file, "indexer_budget", c);

  read_ngram_layers(file, "ple_layer_ids", 1, config);
  if (c.ngram_layers.empty()) return;
  const uint32_t width = file.integer("ple_embed_dim", 1, max_width).value_or(config.hidden);
  if (width % c.ngram_heads() != 0) file.reject("ple_embed_dim", "a multiple of the n-gram heads");
  c.ngram_row_dim = width / c.ngram_heads();
  constexpr std::string_view end = "eos_token_id";
  c.end_token = file.length(end) > 0 ? file.integers(end, file.length(end), 0, max_width)->front()
                                     : file.required_integer(end, 0, max_width);
}

std::vector<uint64_t> take_integers(Checkpoint& checkpoint, const std::string& key,
                                    uint32_t count) {
  const std::optional<Tensor> tensor = take_tensor(checkpoint, key);
  if (!tensor || tensor->encoding->name != "i64" || tensor->rows != 1 || tensor->columns != count) {
    fail(ErrorKind::invalid_file, "{}: the n-gram hash needs {} numbers in I64 for {}",
         checkpoint.source, count, tensor ? tensor->name : key);
  }
  std::vector<uint64_t> values(count);
  tensor->read(0, std::as_writable_bytes(std::span(values)));
  return values;
}

/// A folder has a table in shards, and its hash in tensors.
void join_ngram_tables(Checkpoint& checkpoint) {
  auto& c = checkpoint.config.own<Config>();
  for (auto& [layer, hash] : c.ngram_layers) {
    hash = {take_integers(checkpoint, layer_key(layer, "ngram_multipliers.weight"), c.ngram_size),
            take_integers(checkpoint, layer_key(layer, "ngram_offsets.weight"), c.ngram_heads()),
            take_integers(checkpoint, layer_key(layer, "ngram_sizes.weight"), c.ngram_heads())};
    std::vector<Tensor> shards;
    while (auto shard = take_tensor(
               checkpoint, layer_key(layer, fmt::format("ngram_table.{}.weight", shards.size()))))
      shards.push_back(*std::move(shard));
    if (!shards.empty())
      put_tensor(checkpoint, layer_key(layer, "ngram_table.weight"), join_rows(shards));
  }
}

void read_gguf(const ConfigSource& file, ModelConfig& config) {
  qwen3_5().gguf.read(file, config);
  auto& c = config.own<Config>();
  c.has_sigmoid_gate = file.flag("ssm.sigmoid_gate").value_or(true);
  constexpr std::string_view key = "attention.compress_ratios";
  const auto ratios = file.integers(key, read_block_count(file), 0, max_taps);
  if (!ratios) file.reject(key, "a ratio for each layer");
  c.index_block = std::max(std::ranges::max(*ratios), 1U);
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    if (config.is_recurrent(layer) || (*ratios)[layer] == c.index_block) continue;
    file.refuse(key, "there is no support for attention layers that differ in it, or have none");
  }
  check_budget(file, "attention.indexer.top_k", c);

  read_ngram_layers(file, "ple.layers", 0, config);
  if (c.ngram_layers.empty()) return;
  if (c.ngram_layers.size() > 1) file.reject("ple.layers", "one layer, as the file has one table");
  c.ngram_row_dim = file.required_integer("embedding_length_per_layer_input", 1, max_head_dim);
  c.end_token = file.required_integer("ple.eos_token_id", 0, max_width);
  const auto list = [&](std::string_view name, uint32_t count) {
    if (!file.has(name)) file.reject(name, "a list of integers");
    return *file.wide_integers(name, count);
  };
  c.ngram_layers.begin()->second = {list("ple.layer_multipliers", c.ngram_size),
                                    list("ple.head_offsets", c.ngram_heads()),
                                    list("ple.head_vocab_sizes", c.ngram_heads())};
}

void write_gguf(const ModelConfig& config, ConfigSink& file) {
  qwen3_5().gguf.write(config, file);
  const auto& c = config.own<Config>();
  if (config.experts.count > 0 && !c.has_sigmoid_gate) file.refuse("its output_gate_type");
  file.set("ssm.sigmoid_gate", c.has_sigmoid_gate);
  std::vector<uint32_t> ratios;
  ratios.reserve(config.layers);
  for (const bool is_recurrent : config.recurrent)
    ratios.push_back(is_recurrent ? 0 : c.index_block);
  file.set("attention.compress_ratios", ratios);
  if (c.ngram_layers.empty()) return;
  const auto& [layer, hash] = *c.ngram_layers.begin();
  file.set("ple.layers", std::vector{layer});
  file.set("embedding_length_per_layer_input", c.ngram_row_dim);
  file.set("ple.eos_token_id", c.end_token);
  file.set("ple.layer_multipliers", hash.multipliers);
  file.set("ple.head_offsets", hash.offsets);
  file.set("ple.head_vocab_sizes", hash.sizes);
}

void before_writing(Checkpoint& checkpoint) {
  // GGUF has the table of the first such layer, outside the layers.
  if (const auto& layers = checkpoint.config.own<Config>().ngram_layers; !layers.empty()) {
    for (const std::string key : {"ngram_table.weight", "ngram_table.scale"})
      move_tensor(checkpoint, layer_key(layers.begin()->first, key), key);
  }
  const auto& c = checkpoint.config.own<Config>();
  const uint32_t queries = c.index_heads * c.index_dim;
  for (uint32_t layer = 0; layer < checkpoint.config.layers; ++layer) {
    const auto both = take_tensor(checkpoint, layer_key(layer, "index_query_key.weight"));
    if (!both) continue;
    put_tensor(checkpoint, layer_key(layer, "index_query.weight"), slice_rows(*both, 0, queries));
    put_tensor(checkpoint, layer_key(layer, "index_key.weight"),
               slice_rows(*both, queries, c.index_dim));
  }
}

constexpr std::string_view dense_defaults = R"({
  "vocab_size": 248320, "max_position_embeddings": 32768, "num_hidden_layers": 40,
  "hidden_size": 2048, "intermediate_size": 12288, "num_attention_heads": 16,
  "num_key_value_heads": 2, "head_dim": 256, "full_attention_interval": 4, "indexer_n_heads": 16,
  "indexer_kv_heads": 1, "indexer_head_dim": 256, "indexer_budget": 2048,
  "indexer_compress_ratio": 4})";

constexpr std::string_view moe_defaults = R"({
  "num_experts": 512, "num_experts_per_tok": 10, "moe_intermediate_size": 512,
  "shared_expert_intermediate_size": 512, "norm_topk_prob": true, "indexer_n_heads": 4})";

}  // namespace

ModelFamily qwen4_family() {
  using enum TensorForm;
  using C = Config;
  ModelFamily family = qwen3_5();
  family.name = "qwen4";
  family.build = build_qwen4;
  family.declare({&C::streams, {"hc_count", 4}, {"hyper_connection.count"}, {2, 64}});
  family.declare({&C::gate_rank, {"hc_lowrank", 320}, {"hyper_connection.low_rank"}, valid_width});
  family.declare(
      {&C::index_heads, {"indexer_n_heads"}, {"attention.indexer.head_count"}, valid_heads});
  family.declare(
      {&C::index_dim, {"indexer_head_dim"}, {"attention.indexer.key_length"}, valid_head_dim});
  family.declare({&C::index_budget, {"indexer_budget"}, {"attention.indexer.top_k"}, valid_width});
  family.declare({&C::index_block, {"indexer_compress_ratio"}, derived, {1, max_taps}});
  family.declare({&C::ngram_size, {"ngram_size", 3}, {"ple.ngram_size", 3}, {2, max_ngram_size}});
  family.declare(
      {&C::heads_per_ngram, {"heads_per_ngram", 8}, {"ple.heads_per_ngram", 8}, valid_heads});
  family.declare({&C::ngram_taps, {"ple_conv_kernel_size", 4}, {"ple.conv_kernel", 4}, {2, 8}});
  family.declare_for_experts(norm_topk_prob_field(true));

  LayerPattern layers = *family.hf.model_types.front().layers;
  layers.full_type = "indexed_attention";
  family.hf.model_types = {
      {"qwen4_text", {dense_defaults}, layers},
      {"qwen4_moe_text", {moe_defaults, dense_defaults}, layers, /*has_experts=*/true},
      {"qwen4_exp_text", {moe_defaults, dense_defaults}, layers, /*has_experts=*/true},
  };
  family.hf.tokenizer_also_for = {"qwen4", "qwen4_moe", "qwen4_exp"};
  family.hf.tensors.insert(
      family.hf.tensors.end(),
      {
          {"hyper_connection_mixer.hc_norm", "head_streams_norm", gain},
          {"hyper_connection_mixer.input_mix_weight_down", "head_streams_down"},
          {"hyper_connection_mixer.input_mix_weight_up", "head_streams_up"},
          {"layers.#.attn_hyper_connection.hc_norm", "layers.#.attention_streams_norm", gain},
          {"layers.#.attn_hyper_connection.input_mix_weight_down",
           "layers.#.attention_streams_down"},
          {"layers.#.attn_hyper_connection.input_mix_weight_up", "layers.#.attention_streams_up"},
          {"layers.#.attn_hyper_connection.block_inject_weight",
           "layers.#.attention_streams_inject"},
          {"layers.#.mlp_hyper_connection.hc_norm", "layers.#.ffn_streams_norm", gain},
          {"layers.#.mlp_hyper_connection.input_mix_weight_down", "layers.#.ffn_streams_down"},
          {"layers.#.mlp_hyper_connection.input_mix_weight_up", "layers.#.ffn_streams_up"},
          {"layers.#.mlp_hyper_connection.block_inject_weight", "layers.#.ffn_streams_inject"},
          {"layers.#.self_attn.indexer.index_qk_proj", "layers.#.index_query_key"},
          {"layers.#.self_attn.indexer.q_layernorm", "layers.#.index_query_norm", gain},
          {"layers.#.self_attn.indexer.k_layernorm", "layers.#.index_key_norm", gain},
          {"layers.#.ple.key_proj", "layers.#.ngram_key"},
          {"layers.#.ple.value_proj", "layers.#.ngram_value"},
          {"layers.#.ple.norm_key", "layers.#.ngram_key_norm", gain},
          {"layers.#.ple.norm_query", "layers.#.ngram_query_norm", gain},
          {"layers.#.ple.norm_conv", "layers.#.ngram_filter_norm", gain},
          {"layers.#.ple.conv1d", "layers.#.ngram_filter", stack},
          {"layers.#.ple.ple_embedding.ngram_embedding", "layers.#.ngram_table"},
          {"layers.#.ple.ple_embedding.ngram_embedding.shard_#", "layers.#.ngram_table.#"},
          {"layers.#.ple.ple_embedding.layer_multipliers", "layers.#.ngram_multipliers", integers},
          {"layers.#.ple.ple_embedding.ngram_heads_offsets", "layers.#.ngram_offsets", integers},
          {"layers.#.ple.ple_embedding.ngram_heads_vocab_sizes", "layers.#.ngram_sizes", integers},
      });
  family.hf.read = read_hf;
  family.hf.after_tensors = join_ngram_tables;

  // llama.cpp has only the one with experts.
  family.gguf.architectures = {{"qwen4"}, {.name = "qwen4exp", .has_experts = true}};
  family.gguf.tensors.insert(
      family.gguf.tensors.end(),
      {
          {"output_hc_norm", "head_streams_norm"},
          {"output_hc_down", "head_streams_down"},
          {"output_hc_up", "head_streams_up"},
          {"per_layer_token_embd", "ngram_table"},
          {"blk.#.hc_attn_norm", "layers.#.attention_streams_norm"},
          {"blk.#.hc_attn_down", "layers.#.attention_streams_down"},
          {"blk.#.hc_attn_up", "layers.#.attention_streams_up"},
          {"blk.#.hc_attn_inject", "layers.#.attention_streams_inject"},
          {"blk.#.hc_attn_down_inject", "layers.#.attention_streams_down_inject"},
          {"blk.#.hc_ffn_norm", "layers.#.ffn_streams_norm"},
          {"blk.#.hc_ffn_down", "layers.#.ffn_streams_down"},
          {"blk.#.hc_ffn_up", "layers.#.ffn_streams_up"},
          {"blk.#.hc_ffn_inject", "layers.#.ffn_streams_inject"},
          {"blk.#.hc_ffn_down_inject", "layers.#.ffn_streams_down_inject"},
          {"blk.#.indexer.q_proj", "layers.#.index_query"},
          {"blk.#.indexer.k_proj", "layers.#.index_key"},
          {"blk.#.indexer.q_norm", "layers.#.index_query_norm"},
          {"blk.#.indexer.k_norm", "layers.#.index_key_norm"},
          {"blk.#.ple_key", "layers.#.ngram_key"},
          {"blk.#.ple_value", "layers.#.ngram_value"},
          {"blk.#.ple_norm_key", "layers.#.ngram_key_norm"},
          {"blk.#.ple_norm_query", "layers.#.ngram_query_norm"},
          {"blk.#.ple_norm_conv", "layers.#.ngram_filter_norm"},
          {"blk.#.ple_conv1d", "layers.#.ngram_filter"},
      });
  family.gguf.read = read_gguf;
  family.gguf.before_writing = before_writing;
  family.gguf.write = write_gguf;
  return family;
}

}  // namespace tenon
