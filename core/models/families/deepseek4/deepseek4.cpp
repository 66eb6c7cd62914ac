// DeepSeek V4: a sliding window beside compressed attention, and hyper-connections. These are its
// settings and names; graph.cpp has its graph.

#include "core/models/families/deepseek4/deepseek4.hpp"

#include <algorithm>

#include "core/graph/float_rows.hpp"
#include "core/models/families/deepseek32/prompts.hpp"
#include "core/models/family.hpp"
#include "core/models/roles.hpp"

namespace tenon {
namespace {

using Config = Deepseek4Config;

/// Files that list a ratio for each layer mean CSA by the first of these, and HCA by the second.
constexpr uint32_t sparse_stride = 4;
constexpr uint32_t heavy_stride = 128;
constexpr std::string_view sparse_type = "compressed_sparse_attention";
constexpr std::string_view heavy_type = "heavily_compressed_attention";
constexpr uint32_t max_stride = 4096;

/// A list that may go on past the layers, for those that draft tokens.
size_t listed_layers(const ConfigSource& file, std::string_view key, uint32_t layers) {
  return std::max<size_t>(file.length(key), layers);
}

std::vector<std::string> types_of_ratios(const ConfigSource& file, std::string_view key,
                                         uint32_t layers) {
  if (!file.has(key)) file.reject(key, "a ratio for each layer");
  std::vector<std::string> types;
  const auto ratios = *file.integers(key, listed_layers(file, key, layers), 0, max_stride);
  for (const uint32_t ratio : ratios) {
    if (ratio != 0 && ratio != sparse_stride && ratio != heavy_stride)
      file.refuse(key, "the supported ratios are 0, 4 and 128");
    types.emplace_back(ratio == 0               ? "sliding_attention"
                       : ratio == sparse_stride ? sparse_type
                                                : heavy_type);
  }
  return types;
}

void set_compression(const ConfigSource& file, std::span<const std::string> types, uint32_t sparse,
                     uint32_t heavy, ModelConfig& config) {
  for (const std::string& type : types.first(config.layers)) {
    if (type != sparse_type && type != heavy_type && type != "sliding_attention")
      file.refuse("layer_types", fmt::format("there is no support for {} layers", type));
    config.own<Config>().compression.push_back({type == sparse_type  ? sparse
                                                : type == heavy_type ? heavy
                                                                     : 0,
                                                type == sparse_type});
  }
}

std::vector<std::string> read_layer_types(const ConfigSource& file, uint32_t layers) {
  if (file.has("layer_types"))
    return *file.texts("layer_types", listed_layers(file, "layer_types", layers));
  if (file.has("compress_ratios")) return types_of_ratios(file, "compress_ratios", layers);
  std::vector types(layers, std::string(heavy_type));
  for (uint32_t layer = 3; layer < layers; layer += 2) types[layer] = sparse_type;
  return types;
}

void set_first_hash_layers(uint32_t count, ModelConfig& config) {
  for (uint32_t layer = 0; layer < config.layers; ++layer)
    config.own<Config>().routes_by_hash.push_back(layer < count);
}

void check_sizes(const ConfigSource& file, std::string_view groups_key, ModelConfig& config) {
  const auto& c = config.own<Config>();
  config.experts.shared_width = c.shared_experts * config.experts.width;
  if (config.heads * config.head_dim % c.output_groups != 0)
    file.reject(groups_key, "a divisor of the heads' total size");
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  const auto rates = file.section("compress_rates");
  const auto rate = [&](std::string_view old_key, std::string_view type, uint32_t usual) {
    return file.integer(old_key, 2, max_stride)
        .value_or(rates ? rates->integer(type, 2, max_stride).value_or(usual) : usual);
  };
  set_compression(file, read_layer_types(file, config.layers),
                  rate("compress_rate_csa", sparse_type, sparse_stride),
                  rate("compress_rate_hca", heavy_type, heavy_stride), config);

  set_first_hash_layers(file.integer("num_hash_layers", 0, max_layers).value_or(3), config);
  constexpr std::string_view key = "mlp_layer_types";
  const auto types = file.texts(key, listed_layers(file, key, config.layers));
  for (uint32_t layer = 0; types && layer < config.layers; ++layer) {
    const std::string& type = (*types)[layer];
    if (type != "hash_moe" && type != "moe") file.reject(key, "hash_moe or moe for each layer");
    config.own<Config>().routes_by_hash[layer] = type == "hash_moe";
  }
  if (file.text("scoring_func") == "sigmoid") config.experts.scoring = TENON_SCORE_SIGMOID;
  if (config.activation != ModelConfig::Activation::silu)
    file.refuse("hidden_act", "this family has SiLU");
  check_sizes(file, "o_groups", config);
}

/// The usual keys describe the RoPE of the compressed layers, except for its theta.
void settle_hf_rope(const ConfigSource& file, ModelConfig& config) {
  RopeConfig& rope = config.rope;
  float& window_theta = config.own<Config>().window_theta;
  const auto entries = file.section(file.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  if (const auto main = entries ? entries->section("main") : nullptr) {
    if (main->text("rope_type").value_or("default") != "default")
      main->refuse("rope_type", "there is no support for scaling the sliding layers' RoPE");
    constexpr std::string_view share = "partial_rotary_factor";
    if (const auto own = main->number(share, 0, 1);
        own && static_cast<uint32_t>(*own * config.head_dim) != rope.dimensions)
      main->refuse(share, "there is no support for one that differs from the compressed layers'");
    window_theta =
        static_cast<float>(main->number("rope_theta", min_theta, max_theta).value_or(window_theta));
  } else {
    rope.theta = file.number("compress_rope_theta", min_theta, max_theta).value_or(160'000);
    if (!entries || !entries->has("attention_factor")) rope.attention_factor = 1;
    if (!file.has("partial_rotary_factor") && !file.has("qk_rope_head_dim"))
      rope.dimensions = config.head_dim / 8;
  }
  if (rope.attention_factor != 1)
    file.refuse("rope_parameters", "there is no support for an attention_factor other than 1");
}

void read_gguf(const ConfigSource& file, ModelConfig& config) {
  auto& c = config.own<Config>();
  config.windows.clear();  // Its layers keep windows of their own.
  config.sliding.reset();
  set_compression(file, types_of_ratios(file, "attention.compress_ratios", config.layers),
                  sparse_stride, heavy_stride, config);
  set_first_hash_layers(file.required_integer("hash_layer_count", 0, max_layers), config);

  c.window_theta = static_cast<float>(config.rope.theta);
  constexpr std::string_view theta = "attention.compress_rope_freq_base";
  if (!file.has(theta)) file.reject(theta, "a number");
  config.rope.theta = *file.number(theta, min_theta, max_theta);
  config.rope.attention_factor = 1;

  for (const std::string_view key : {"swiglu_clamp_exp", "swiglu_clamp_shexp"}) {
    if (!file.has(key) && c.swiglu_limit != 0) continue;
    if (!file.has(key)) file.reject(key, "a limit for each layer");
    const auto limits =
        *file.numbers(key, listed_layers(file, key, config.layers), min_factor, max_factor);
    for (const float limit : limits) {
      if (c.swiglu_limit != 0 && limit != c.swiglu_limit)
        file.refuse(key, "there is no support for limits that differ");
      c.swiglu_limit = limit;
    }
  }
  file.ignore("embedding_length_out");  // The streams together.
  check_sizes(file, "attention.output_group_count", config);
}

void write_gguf(const ModelConfig& config, ConfigSink& file) {
  const auto& c = config.own<Config>();
  std::vector<uint32_t> ratios;
  for (const auto& [stride, is_sparse] : c.compression) {
    if (stride != 0 && stride != (is_sparse ? sparse_stride : heavy_stride))
      file.refuse("its compress_rates");
    ratios.push_back(stride);
  }
  file.set("attention.compress_ratios", ratios);
  if (!std::ranges::is_sorted(c.routes_by_hash, std::greater())) file.refuse("its mlp_layer_types");
  file.set("hash_layer_count", static_cast<uint32_t>(std::ranges::count(c.routes_by_hash, true)));
  file.set("rope.freq_base", c.window_theta);
  file.set("attention.compress_rope_freq_base", static_cast<float>(config.rope.theta));
  file.set("rope.scaling.attn_factor", 1.0F);
  file.set("swiglu_clamp_exp", std::vector(config.layers, c.swiglu_limit));
}

void name_selection_biases(Checkpoint& checkpoint) {
  for (uint32_t layer = 0; layer < checkpoint.config.layers; ++layer)
    move_tensor(checkpoint, layer_key(layer, "router.bias"), layer_key(layer, "selection.bias"));
}

/// llama.cpp takes the tables of experts in I32, and has no selection bias beside them.
void narrow_hash_tables(Checkpoint& checkpoint) {
  for (uint32_t layer = 0; layer < checkpoint.config.layers; ++layer) {
    const std::string key = layer_key(layer, "hashed_experts.weight");
    const std::optional<Tensor> table = take_tensor(checkpoint, key);
    if (!table) continue;
    take_tensor(checkpoint, layer_key(layer, "selection.bias"));
    const std::vector<float> floats = float_rows(*table, 0, table->rows);
    const std::vector<int32_t> ids(floats.begin(), floats.end());
    const std::span bytes = std::as_bytes(std::span(ids));
    put_tensor(checkpoint, key,
               tensor_from_bytes(table->name, *find_integer_encoding("i32"), table->columns,
                                 {bytes.begin(), bytes.end()}));
  }
}

constexpr std::string_view defaults = R"({
  "vocab_size": 129280, "max_position_embeddings": 1048576, "num_hidden_layers": 43,
  "num_attention_heads": 64, "num_key_value_heads": 1, "head_dim": 512, "n_routed_experts": 256,
  "num_experts_per_tok": 6, "moe_intermediate_size": 2048, "routed_scaling_factor": 1.5})";

}  // namespace

ModelFamily deepseek4_family() {
  using enum TensorForm;
  using C = Config;
  constexpr ValidRange few{1, 64};
  ModelFamily family{"deepseek4", build_deepseek4};
  family.declare(
      {&C::window, {"sliding_window", 128}, {"attention.sliding_window"}, {1, max_positions}});
  family.declare({&C::window_theta, {"rope_theta", 10'000}, derived, {min_theta, max_theta}});
  family.declare({&C::query_rank, {"q_lora_rank", 1024}, {"attention.q_lora_rank"}, valid_width});
  family.declare(
      {&C::output_groups, {"o_groups", 8}, {"attention.output_group_count"}, valid_heads});
  family.declare(
      {&C::output_rank, {"o_lora_rank", 1024}, {"attention.output_lora_rank"}, {1, 1 << 16}});
  family.declare(
      {&C::index_heads, {"index_n_heads", 64}, {"attention.indexer.head_count"}, valid_heads});
  family.declare(
      {&C::index_dim, {"index_head_dim", 128}, {"attention.indexer.key_length"}, valid_head_dim});
  family.declare({&C::index_top_k, {"index_topk", 512}, {"attention.indexer.top_k"}, valid_width});
  family.declare({&C::streams, {"hc_mult", 4}, {"hyper_connection.count"}, few});
  family.declare({&C::sinkhorn_iterations,
                  {"hc_sinkhorn_iters", 20},
                  {"hyper_connection.sinkhorn_iterations"},
                  {1, 1000}});
  family.declare({&C::mixing_epsilon, {"hc_eps", 1e-6}, {"hyper_connection.epsilon"}, {0, 1}});
  family.declare({&C::swiglu_limit, {"swiglu_limit", 10}, derived, valid_factor});
  family.expert_fields = {
      top_k_field("num_experts_per_tok"),
      expert_width_field(),
      {&ExpertConfig::scoring,
       always(TENON_SCORE_SQRT_SOFTPLUS),
       derived,
       {0, TENON_SCORE_SQRT_SOFTPLUS}},
      {&ExpertConfig::has_shared_gate, always(false), always(false)},
      {&ExpertConfig::norm_topk_prob, always(true), {"expert_weights_norm", true}},
      {&ExpertConfig::scale, {"routed_scaling_factor"}, {"expert_weights_scale"}, valid_factor},
      {&C::shared_experts, {"n_shared_experts", 1}, {"expert_shared_count"}, few},
  };

  family.hf.model_types = {{.name = "deepseek_v4", .defaults = {defaults}, .has_experts = true}};
  family.hf.expert_count_key = "n_routed_experts";
  family.hf.rotary_dim_key = "qk_rope_head_dim";
  family.hf.rope_entry = "compress";
  family.hf.tokenizer = {.ignores_class = true};
  family.hf.tensors = {
      {"embed", "token_embedding"},
      {"head", "head"},
      {"hc_head_fn", "head_mixing"},
      {"hc_head_base", "head_mixing_base"},
      {"hc_head_scale", "head_mixing_scale"},
      {"hc_head.hc_fn", "head_mixing"},  // As transformers saves those three.
      {"hc_head.hc_base", "head_mixing_base"},
      {"hc_head.hc_scale", "head_mixing_scale"},
      {"layers.#.hc_attn_fn", "layers.#.attention_mixing"},
      {"layers.#.hc_attn_base", "layers.#.attention_mixing_base"},
      {"layers.#.hc_attn_scale", "layers.#.attention_mixing_scale"},
      {"layers.#.hc_ffn_fn", "layers.#.ffn_mixing"},
      {"layers.#.hc_ffn_base", "layers.#.ffn_mixing_base"},
      {"layers.#.hc_ffn_scale", "layers.#.ffn_mixing_scale"},
      {"layers.#.attn_norm", "layers.#.attention_norm"},
      {"layers.#.ffn_norm", "layers.#.ffn_norm"},
      {"layers.#.attn.wq_a", "layers.#.query_down"},
      {"layers.#.attn.q_norm", "layers.#.query_down_norm"},
      {"layers.#.attn.wq_b", "layers.#.query_up"},
      {"layers.#.attn.wkv", "layers.#.latent"},
      {"layers.#.attn.kv_norm", "layers.#.latent_norm"},
      {"layers.#.attn.norm", "layers.#.latent_norm"},
      {"layers.#.attn.attn_sink", "layers.#.sinks"},
      {"layers.#.attn.wo_a", "layers.#.output_down"},
      {"layers.#.attn.wo_b", "layers.#.attention_output"},
      {"layers.#.attn.compressor.wkv", "layers.#.compressor_value"},
      {"layers.#.attn.compressor.wgate", "layers.#.compressor_gate"},
      {"layers.#.attn.compressor.ape", "layers.#.compressor_position", vectors},
      {"layers.#.attn.compressor.norm", "layers.#.compressor_norm"},
      {"layers.#.attn.indexer.compressor.wkv", "layers.#.index_value"},
      {"layers.#.attn.indexer.compressor.wgate", "layers.#.index_gate"},
      {"layers.#.attn.indexer.compressor.ape", "layers.#.index_position", vectors},
      {"layers.#.attn.indexer.compressor.norm", "layers.#.index_norm"},
      {"layers.#.attn.indexer.wq_b", "layers.#.index_query"},
      {"layers.#.attn.indexer.weights_proj", "layers.#.index_weights"},
      {"layers.#.ffn.gate", "layers.#.router"},
      {"layers.#.ffn.gate.tid2eid", "layers.#.hashed_experts", integers},
      {"layers.#.ffn.experts.#.w1", "layers.#.experts.#.gate"},
      {"layers.#.ffn.experts.#.w3", "layers.#.experts.#.up"},
      {"layers.#.ffn.experts.#.w2", "layers.#.experts.#.down"},
      {"layers.#.ffn.shared_experts.w1", "layers.#.shared_gate"},
      {"layers.#.ffn.shared_experts.w3", "layers.#.shared_up"},
      {"layers.#.ffn.shared_experts.w2", "layers.#.shared_down"},
      // Adapters go by the modules of transformers.
      {"layers.#.self_attn.q_a_proj", "layers.#.query_down"},
      {"layers.#.self_attn.q_b_proj", "layers.#.query_up"},
      {"layers.#.self_attn.kv_proj", "layers.#.latent"},
      {"layers.#.self_attn.o_a_proj", "layers.#.output_down"},
      {"layers.#.self_attn.o_b_proj", "layers.#.attention_output"},
      {"layers.#.self_attn.compressor.kv_proj", "layers.#.compressor_value"},
      {"layers.#.self_attn.compressor.gate_proj", "layers.#.compressor_gate"},
      {"layers.#.self_attn.compressor.indexer.kv_proj", "layers.#.index_value"},
      {"layers.#.self_attn.compressor.indexer.gate_proj", "layers.#.index_gate"},
      {"layers.#.self_attn.compressor.indexer.q_b_proj", "layers.#.index_query"},
      {"layers.#.self_attn.compressor.indexer.scorer.weights_proj", "layers.#.index_weights"},
  };
  family.hf.spare_tensors = {"vision", "aligner", "bias_vl"};
  family.hf.read = read_hf;
  family.hf.after_rope = settle_hf_rope;
  family.hf.after_tensors = name_selection_biases;

  family.gguf.architectures = {{.name = "deepseek4", .has_experts = true}};
  family.gguf.defaults = R"({"expert_gating_func": 4})";
  family.gguf.tensors = {
      {"output_hc_fn", "head_mixing"},
      {"output_hc_base", "head_mixing_base"},
      {"output_hc_scale", "head_mixing_scale"},
      {"blk.#.hc_attn_fn", "layers.#.attention_mixing"},
      {"blk.#.hc_attn_base", "layers.#.attention_mixing_base"},
      {"blk.#.hc_attn_scale", "layers.#.attention_mixing_scale"},
      {"blk.#.hc_ffn_fn", "layers.#.ffn_mixing"},
      {"blk.#.hc_ffn_base", "layers.#.ffn_mixing_base"},
      {"blk.#.hc_ffn_scale", "layers.#.ffn_mixing_scale"},
      {"blk.#.attn_q_a", "layers.#.query_down"},
      {"blk.#.attn_q_a_norm", "layers.#.query_down_norm"},
      {"blk.#.attn_q_b", "layers.#.query_up"},
      {"blk.#.attn_kv", "layers.#.latent"},
      {"blk.#.attn_kv_a_norm", "layers.#.latent_norm"},
      {"blk.#.attn_sinks", "layers.#.sinks"},
      {"blk.#.attn_output_a", "layers.#.output_down"},
      {"blk.#.attn_output_b", "layers.#.attention_output"},
      {"blk.#.attn_compressor_kv", "layers.#.compressor_value"},
      {"blk.#.attn_compressor_gate", "layers.#.compressor_gate"},
      {"blk.#.attn_compressor_ape", "layers.#.compressor_position", vectors},
      {"blk.#.attn_compressor_norm", "layers.#.compressor_norm"},
      {"blk.#.indexer_compressor_kv", "layers.#.index_value"},
      {"blk.#.indexer_compressor_gate", "layers.#.index_gate"},
      {"blk.#.indexer_compressor_ape", "layers.#.index_position", vectors},
      {"blk.#.indexer_compressor_norm", "layers.#.index_norm"},
      {"blk.#.indexer.attn_q_b", "layers.#.index_query"},
      {"blk.#.indexer.proj", "layers.#.index_weights"},
      {"blk.#.ffn_gate_tid2eid", "layers.#.hashed_experts", integers},
      {"blk.#.exp_probs_b_vl", "layers.#.image_selection"},
  };
  family.gguf.read = read_gguf;
  family.gguf.before_writing = narrow_hash_tables;
  family.gguf.write = write_gguf;
  family.chat_template = deepseek4_chat_template();
  return family;
}

}  // namespace tenon
