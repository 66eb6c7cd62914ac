// Gemma 4: Gemma 3 with normalized values and larger heads in its global layers, and with some of
// these: KV sharing in the last layers, per-layer embeddings, and experts beside the dense MLP.

#include "core/models/families/gemma4/gemma4.hpp"

#include <fmt/core.h>

#include "core/models/families/gemma.hpp"
#include "core/support/parse_number.hpp"

namespace tenon {
namespace {

/// `per_layer_config` is the newer spelling of the global layers' heads, with an entry for each.
void read_per_layer_config(const ConfigSource& file, ModelConfig& config) {
  constexpr std::string_view key = "per_layer_config";
  const auto entries = file.section(key);
  const HeadConfig usual = *config.sliding;
  std::vector<HeadConfig> heads(config.layers, usual);
  for (const std::string& name : entries->keys()) {
    const uint32_t layer = parse_number<uint32_t>(name).value_or(UINT32_MAX);
    if (layer >= config.layers || !entries->has(name)) {
      entries->reject(name, "the settings of a layer that the model has");
    }
    const auto entry = entries->section(name);
    for (const std::string& setting : entry->keys()) {
      if (setting != "head_dim" && setting != "num_key_value_heads") {
        entry->refuse(setting, "there is no support for layers that differ in this setting");
      }
    }
    heads[layer] = {entry->integer("num_key_value_heads", 1, max_heads).value_or(usual.kv_heads),
                    entry->integer("head_dim", 1, max_head_dim).value_or(usual.head_dim)};
  }
  config.kv_heads = heads.back().kv_heads;
  config.head_dim = heads.back().head_dim;
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const HeadConfig expected = config.heads_of(layer);
    if (heads[layer].kv_heads != expected.kv_heads || heads[layer].head_dim != expected.head_dim) {
      file.refuse(key, "there is no support for layers of one type that differ");
    }
  }
}

void set_two_way(bool is_two_way, ModelConfig& config) {
  using enum ImageInput::TwoWay;
  config.images.two_way = is_two_way ? in_sliding_layers : nowhere;
}

/// GGUF files seldom say. Of the published models, E2B and E4B see images causally, and only they
/// have per-layer embeddings.
constexpr std::string_view two_way_key = "vision.bidirectional_attention";
bool is_usually_two_way(const ModelConfig& config) {
  return config.own<Gemma4Config>().per_layer_input == 0;
}

constexpr std::string_view padding_key = "vision.padding_token_id";
void read_padding_token(const ConfigSource& file, std::string_view key, ModelConfig& config) {
  if (config.own<Gemma4Config>().per_layer_input == 0) return;
  config.images.padding_token = file.integer(key, 0, config.vocabulary - 1).value_or(0);
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  auto& own = config.own<Gemma4Config>();
  own.kv_shared_mlp_width =
      config.feed_forward * (file.flag("use_double_wide_mlp") == true ? 2 : 1);
  set_two_way(file.equals("use_bidirectional_attention", R"("vision")"), config);
  read_padding_token(file, "pad_token_id", config);
  config.windows.back() = 0;  // transformers makes the last layer global, whatever the config says.

  // num_key_value_heads and head_dim are those of the sliding layers.
  config.sliding = HeadConfig{config.kv_heads, config.head_dim};
  if (file.has("per_layer_config")) return read_per_layer_config(file, config);
  config.head_dim = file.required_integer("global_head_dim", 1, max_head_dim);
  if (own.attention_k_eq_v) {
    config.kv_heads =
        file.integer("num_global_key_value_heads", 1, max_heads).value_or(config.kv_heads);
  }
}

void read_gguf(const ConfigSource& file, ModelConfig& config) {
  constexpr std::string_view key = "feed_forward_length";
  config.own<Gemma4Config>().kv_shared_mlp_width =
      file.is_list(key) ? file.integers(key, read_block_count(file), 1, max_width)->back()
                        : config.feed_forward;
  set_two_way(file.flag(two_way_key).value_or(is_usually_two_way(config)), config);
  read_padding_token(file, padding_key, config);
}

/// GGUF has no key for `attention_k_eq_v`: the global layers then lack a value matrix.
void infer_k_eq_v(Checkpoint& checkpoint) {
  uint32_t global = 0;
  while (checkpoint.config.window_of(global) > 0) ++global;
  const auto has = [&](std::string_view role) {
    return checkpoint.tensors.contains(fmt::format("layers.{}.{}.weight", global, role));
  };
  checkpoint.config.own<Gemma4Config>().attention_k_eq_v = has("key") && !has("value");
}

void write_gguf(const ModelConfig& config, ConfigSink& file) {
  write_gemma_window(config, file);
  const bool is_two_way = config.images.two_way != ImageInput::TwoWay::nowhere;
  if (is_two_way != is_usually_two_way(config)) file.set(two_way_key, is_two_way);
  if (config.images.padding_token != 0) file.set(padding_key, config.images.padding_token);
  file.set("attention.key_length_swa", config.sliding->head_dim);
  file.set("attention.value_length_swa", config.sliding->head_dim);
  const auto& own = config.own<Gemma4Config>();
  if (own.num_kv_shared_layers == 0 || own.kv_shared_mlp_width == config.feed_forward) return;
  std::vector<uint32_t> widths(config.layers - own.num_kv_shared_layers, config.feed_forward);
  widths.resize(config.layers, own.kv_shared_mlp_width);
  file.set("feed_forward_length", widths);
}

constexpr std::string_view hf_defaults = R"({
  "vocab_size": 262144, "num_hidden_layers": 30, "sliding_window": 512, "global_head_dim": 512,
  "rope_parameters": {
    "sliding_attention": {"rope_type": "default", "rope_theta": 10000},
    "full_attention": {"rope_type": "proportional", "rope_theta": 1e6,
                       "partial_rotary_factor": 0.25}}})";

constexpr std::string_view unified_defaults = R"({
  "max_position_embeddings": 262144, "sliding_window": 1024, "hidden_size_per_layer_input": 0,
  "use_bidirectional_attention": "vision"})";

constexpr std::string_view gguf_defaults = R"({
  "attention.sliding_window_pattern": 6, "rope.freq_base_swa": 10000, "expert_count": 0})";

using enum TensorForm;

constexpr auto hf_tensors = std::to_array<TensorName>({
    {"embed_tokens_per_layer", "layer_embedding"},
    {"per_layer_model_projection", "layer_projection"},
    {"per_layer_projection_norm", "layer_projection_norm"},
    {"layers.#.per_layer_input_gate", "layers.#.input_gate"},
    {"layers.#.per_layer_projection", "layers.#.input_projection"},
    {"layers.#.post_per_layer_input_norm", "layers.#.input_post_norm"},
    {"layers.#.layer_scalar", "layers.#.output_scale"},
    {"layers.#.post_feedforward_layernorm_1", "layers.#.dense_post_norm"},
    {"layers.#.pre_feedforward_layernorm_2", "layers.#.experts_norm"},
    {"layers.#.post_feedforward_layernorm_2", "layers.#.experts_post_norm"},
    {"layers.#.router.proj", "layers.#.router"},
    {"layers.#.router.scale", "layers.#.router_norm"},
    {"layers.#.router.per_expert_scale", "layers.#.expert_scales"},
    {"layers.#.experts.#.gate_proj", "layers.#.experts.#.gate"},
    {"layers.#.experts.#.up_proj", "layers.#.experts.#.up"},
    {"layers.#.experts.#.down_proj", "layers.#.experts.#.down"},
    {"layers.#.moe.experts.#.gate_proj", "layers.#.experts.#.gate"},  // Some ModelOpt exports.
    {"layers.#.moe.experts.#.up_proj", "layers.#.experts.#.up"},
    {"layers.#.moe.experts.#.down_proj", "layers.#.experts.#.down"},
    {"layers.#.experts.gate_up_proj", "layers.#.experts.gate_up", stack},
    {"layers.#.experts.down_proj", "layers.#.experts.down", stack},
});

constexpr auto gguf_tensors = std::to_array<TensorName>({
    {"per_layer_token_embd", "layer_embedding"},
    {"per_layer_model_proj", "layer_projection"},
    {"per_layer_proj_norm", "layer_projection_norm"},
    {"blk.#.inp_gate", "layers.#.input_gate"},
    {"blk.#.proj", "layers.#.input_projection"},
    {"blk.#.post_norm", "layers.#.input_post_norm"},
    {"blk.#.layer_output_scale", "layers.#.output_scale"},
    {"blk.#.post_ffw_norm_1", "layers.#.dense_post_norm"},
    {"blk.#.pre_ffw_norm_2", "layers.#.experts_norm"},
    {"blk.#.post_ffw_norm_2", "layers.#.experts_post_norm"},
    {.stored = "blk.#.ffn_gate_inp.scale", .role = "layers.#.router_norm", .is_bare = true},
    {.stored = "blk.#.ffn_down_exps.scale", .role = "layers.#.expert_scales", .is_bare = true},
});

uint32_t all_but_one_layer(const ModelConfig& config) { return config.layers - 1; }

}  // namespace

ModelFamily gemma4_family() {
  using C = Gemma4Config;
  ModelFamily family = gemma_base("gemma4", build_gemma4);
  family.declare(
      {&ModelConfig::attention_scale, always(1), nullable("attention.scale", 1), valid_factor});
  family.declare({&C::per_layer_input,
                  nullable("hidden_size_per_layer_input", 256),
                  {"embedding_length_per_layer_input"},
                  {0, max_head_dim}});
  family.declare({&C::num_kv_shared_layers,
                  {"num_kv_shared_layers", 0},
                  {"attention.shared_kv_layers", 0},
                  {.max_of = all_but_one_layer}});
  family.declare({&C::attention_k_eq_v, {"attention_k_eq_v", false}, derived});
  family.declare_for_experts(top_k_field("top_k_experts"));
  family.declare_for_experts(expert_width_field());

  family.hf.model_types = {
      {.name = "gemma4_text",
       .defaults = {hf_defaults, gemma_defaults},
       .layers = interleaved_windows(),
       .has_experts = true},
      {.name = "gemma4_unified_text",
       .defaults = {unified_defaults, hf_defaults, gemma_defaults},
       .layers = interleaved_windows(),
       .has_experts = true},
  };
  family.hf.experts_enabled_by = "enable_moe_block";
  family.hf.tensors.insert(family.hf.tensors.end(), hf_tensors.begin(), hf_tensors.end());
  family.hf.read = read_hf;

  family.gguf.architectures = {{.name = "gemma4", .has_experts = true}};
  family.gguf.defaults = gguf_defaults;
  family.gguf.has_local_rope = true;
  family.gguf.ranked_merges = true;
  family.gguf.tensors.insert(family.gguf.tensors.end(), gguf_tensors.begin(), gguf_tensors.end());
  family.gguf.read = read_gguf;
  family.gguf.after_tensors = infer_k_eq_v;
  family.gguf.write = write_gguf;
  return family;
}

}  // namespace tenon
