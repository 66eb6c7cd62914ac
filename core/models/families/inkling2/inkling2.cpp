// Inkling 2, and Inkling-2-Mini, whose middle layers run several times. These are its settings and
// names; graph.cpp has its graph.

#include "core/models/families/inkling2/inkling2.hpp"

#include <algorithm>

#include "core/models/family.hpp"
#include "core/models/roles.hpp"

namespace tenon {
namespace {

using Config = Inkling2Config;

constexpr uint32_t max_passes = 16;

struct LoopKeys {
  std::string_view start;
  std::string_view end;
  std::string_view passes;
  std::string_view gate_rank;
};

/// A key that is absent leaves its setting as it is.
void read_loop(const ConfigSource& file, const LoopKeys& keys, ModelConfig& config) {
  auto& c = config.own<Config>();
  c.loop_start = file.integer(keys.start, 1, max_layers).value_or(c.loop_start);
  c.loop_end = file.integer(keys.end, 1, max_layers).value_or(c.loop_end);
  c.passes = file.integer(keys.passes, 1, max_passes).value_or(c.passes);
  c.gate_rank = file.integer(keys.gate_rank, 1, max_width).value_or(c.gate_rank);
}

void check_loop(const ConfigSource& file, const LoopKeys& keys, const ModelConfig& config) {
  const auto& c = config.own<Config>();
  if (c.loop_start == 0 || c.loop_start % c.block_layers != 0)
    file.reject(keys.start, "the first layer of a block, other than the first");
  if (c.loop_end <= c.loop_start || c.loop_end > config.layers || c.loop_end % c.block_layers != 0)
    file.reject(keys.end, "the end of a block in the model, after the loop's start");
}

bool is_sliding(const ConfigSource& file, const ModelConfig& /*config*/, uint32_t layer) {
  constexpr std::string_view key = "local_layer_ids";
  const auto listed = file.integers(key, file.length(key), 0, max_layers);
  return listed ? std::ranges::count(*listed, layer) > 0 : (layer + 1) % 6 != 0;
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  static constexpr auto variants = std::to_array<ConfigSource::Unsupported>({
      {"q_bias", "false", "biases"},
      {"o_bias", "false", "biases"},
      {"n_shared_experts", "0", "shared experts in this family"},
      {"use_value_norm_no_gamma", "true", "values without their norm"},
      {"attn_res_normalize_values", "true", "attention residuals of unnormalized values"},
  });
  file.refuse_any(variants);
  config.sliding = {.kv_heads = file.required_integer("swa_num_key_value_heads", 1, max_heads),
                    .head_dim = file.required_integer("swa_head_dim", 1, max_head_dim),
                    .heads = file.required_integer("swa_num_attention_heads", 1, max_heads)};
  config.vocabulary =
      file.required_integer("unpadded_vocab_size", 1, config.own<Config>().padded_vocabulary);
  if (file.text("model_type") != "inkling2_loop_text") return;

  constexpr LoopKeys flat{"loop_layer_index_start", "loop_layer_index_end", "loop_num_passes",
                          "loop_gate_rank"};
  constexpr LoopKeys nested{"core_start", "core_end", "num_passes", "gate_rank"};
  read_loop(file, flat, config);
  const auto section = file.section("loop_config");
  if (section) read_loop(*section, nested, config);
  check_loop(section ? *section : file, section ? nested : flat, config);
}

void read_gguf(const ConfigSource& file, ModelConfig& config) {
  constexpr std::string_view key = "attention.head_count";
  const std::vector<uint32_t> heads =
      file.is_list(key) ? *file.integers(key, config.layers, 1, max_heads)
                        : std::vector(config.layers, file.required_integer(key, 1, max_heads));
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    uint32_t& own = config.window_of(layer) > 0 ? config.sliding->heads : config.heads;
    if (own != 0 && own != heads[layer])
      file.refuse(key, "there is no support for layers of one type that differ");
    own = heads[layer];
  }
  config.own<Config>().padded_vocabulary = config.vocabulary;
  config.vocabulary = file.required_integer("vocab_size_unpadded", 1, config.vocabulary);
  file.ignore("rope.dimension_count");
  if (!file.has("loop.count")) return;
  constexpr LoopKeys keys{"loop.start", "loop.end", "loop.count", "loop.gate_rank"};
  read_loop(file, keys, config);
  check_loop(file, keys, config);
  file.ignore("loop.varying");  // Whether it was trained for other counts too.
}

void write_gguf(const ModelConfig& config, ConfigSink& file) {
  const auto& c = config.own<Config>();
  std::vector<uint32_t> heads(config.layers);
  for (uint32_t layer = 0; layer < config.layers; ++layer)
    heads[layer] = config.heads_of(layer).heads;
  file.set("attention.head_count", heads);
  file.set("attention.key_length_swa", config.sliding->head_dim);
  file.set("attention.value_length_swa", config.sliding->head_dim);
  file.set("rope.dimension_count", 0U);
  file.set("vocab_size_unpadded", config.vocabulary);
  if (c.passes == 0) return;
  file.set("loop.start", c.loop_start);
  file.set("loop.end", c.loop_end);
  file.set("loop.count", c.passes);
  file.set("loop.gate_rank", c.gate_rank);
}

void drop_padding(Checkpoint& checkpoint) {
  const ModelConfig& config = checkpoint.config;
  for (const char* key : {"token_embedding.weight", "head.weight"}) {
    const auto found = checkpoint.tensors.find(key);
    if (found != checkpoint.tensors.end() &&
        found->second.rows == config.own<Config>().padded_vocabulary)
      found->second = slice_rows(found->second, 0, config.vocabulary);
  }
}

/// A folder has two tensors with two rows for each looped layer: its query's and MLP's, and its
/// key's and value's.
void divide_messages(Checkpoint& checkpoint) {
  const auto& c = checkpoint.config.own<Config>();
  if (c.passes == 0) return;
  const auto outer = take_tensor(checkpoint, "outer_messages.weight");
  const auto inner = take_tensor(checkpoint, "inner_messages.weight");
  const uint32_t rows = 2 * (c.loop_end - c.loop_start);
  if (!outer || !inner || outer->rows != rows || inner->rows != rows) {
    fail(ErrorKind::invalid_file, "{}: its loop needs two tensors of {} cross-pass queries",
         checkpoint.source, rows);
  }
  for (uint32_t row = 0; row < rows; row += 2) {
    put_tensor(checkpoint, layer_key(c.loop_start + row / 2, "messages.weight"),
               join_rows({slice_rows(*outer, row, 1), slice_rows(*inner, row, 2),
                          slice_rows(*outer, row + 1, 1)}));
  }
}

void as_in_gguf(Checkpoint& checkpoint) {
  drop_padding(checkpoint);
  divide_messages(checkpoint);
  for (uint32_t layer = 0; layer < checkpoint.config.layers; ++layer) {
    move_tensor(checkpoint, layer_key(layer, "router.bias"), layer_key(layer, "selection.bias"));
    move_tensor(checkpoint, "next_" + layer_key(layer, "attention_depth.weight"),
                layer_key(layer + 1, "attention_depth.weight"));
    for (const std::string role : {"key_filter", "value_filter"}) {
      const auto by_age = take_tensor(checkpoint, layer_key(layer, role + "_by_age.weight"));
      if (!by_age) continue;
      const uint32_t taps = by_age->columns;
      put_tensor(checkpoint, layer_key(layer, role + ".weight"),
                 gather_columns(*by_age, taps, [taps](uint64_t tap) { return taps - 1 - tap; }));
    }
  }
}

/// llama.cpp takes each expert's gate and up matrices as one.
void join_gates_and_ups(Checkpoint& checkpoint) {
  const ExpertConfig& experts = checkpoint.config.experts;
  for (uint32_t layer = 0; layer < checkpoint.config.layers; ++layer) {
    const Tensor gates = *take_tensor(checkpoint, layer_key(layer, "experts.gate.weight"));
    const Tensor ups = *take_tensor(checkpoint, layer_key(layer, "experts.up.weight"));
    std::vector<Tensor> parts;
    for (uint32_t first = 0; first < gates.rows; first += experts.width)
      parts.insert(parts.end(), {slice_rows(gates, first, experts.width),
                                 slice_rows(ups, first, experts.width)});
    put_tensor(checkpoint, layer_key(layer, "experts.gate_up.weight"), join_rows(std::move(parts)));
    take_tensor(checkpoint, layer_key(layer, "experts.gate.scale"));  // It equals the other.
    move_tensor(checkpoint, layer_key(layer, "experts.up.scale"),
                layer_key(layer, "experts.gate_up.scale"));
  }
}

constexpr std::string_view loop_defaults = R"({
  "max_position_embeddings": 1048576, "num_hidden_layers": 24, "hidden_size": 2304,
  "num_attention_heads": 24, "num_key_value_heads": 8, "head_dim": 128,
  "swa_num_attention_heads": 24, "swa_num_key_value_heads": 8, "swa_head_dim": 128,
  "sliding_window_size": 1024, "unpadded_vocab_size": 200058, "n_routed_experts": 128,
  "num_experts_per_tok": 8, "moe_intermediate_size": 1152, "loop_layer_index_start": 6,
  "loop_layer_index_end": 18, "loop_num_passes": 3, "loop_gate_rank": 64})";

constexpr std::string_view plain_defaults = R"({
  "num_hidden_layers": 48, "hidden_size": 4608, "num_attention_heads": 48,
  "swa_num_attention_heads": 48, "log_scaling_n_floor": 128000, "n_routed_experts": 384,
  "moe_intermediate_size": 2304})";

}  // namespace

ModelFamily inkling2_family() {
  using enum TensorForm;
  using C = Config;
  constexpr ValidRange tokens{1, max_positions};
  ModelFamily family{.name = "inkling2", .build = build_inkling2, .has_rope = false};
  family.declare({&ModelConfig::heads, {"num_attention_heads"}, derived, valid_heads});
  family.declare(
      {&ModelConfig::conv_kernel, {"conv_kernel_size", 4}, {"shortconv.l_cache"}, {2, max_taps}});
  family.declare({&ModelConfig::logit_cap,
                  {"final_logit_softcapping", 30},
                  nullable("final_logit_softcapping"),
                  valid_factor});
  family.declare({&C::padded_vocabulary, {"vocab_size", 201'024}, derived, valid_width});
  family.declare({&ModelConfig::vocabulary, derived, derived});
  family.declare({&C::relative_dim, {"d_rel", 16}, {"attention.relative_length"}, valid_head_dim});
  family.declare(
      {&C::relative_extent, {"rel_extent", 1024}, {"attention.relative_extent"}, tokens});
  family.declare({&C::head_clip,
                  {"qk_l2_clip_threshold", 22.627416997969522},
                  {"attention.qk_clip"},
                  valid_factor});
  family.declare(
      {&C::relative_clip, {"rel_l2_clip_threshold", 8}, {"attention.relative_clip"}, valid_factor});
  family.declare(
      {&C::log_scale_floor, {"log_scaling_n_floor", 8192}, {"attention.log_scale_floor"}, tokens});
  family.declare({&C::log_scale_alpha,
                  {"log_scaling_alpha", 0.1},
                  {"attention.log_scale_alpha"},
                  {0, max_factor}});
  family.declare({&C::block_layers,
                  {"n_layers_per_attn_res_block", 6},
                  {"attn_res.block_size"},
                  {1, max_layers}});
  family.declare({&C::gate_cap, {"mlp_gate_softcap", 4}, {"activation.situ_beta"}, valid_factor});
  family.declare(
      {&C::up_cap, {"mlp_up_softcap", 25}, {"activation.situ_linear_beta"}, valid_factor});
  family.expert_fields = {
      top_k_field("num_experts_per_tok"),
      expert_width_field(),
      scoring_field(TENON_SCORE_SIGMOID),
      {&ExpertConfig::norm_topk_prob, always(true), always(true)},
      {&ExpertConfig::scale, {"route_scale", 8}, {"expert_weights_scale", 1}, valid_factor},
  };

  constexpr LayerPattern layers{.includes = is_sliding,
                                .window_key = "sliding_window_size",
                                .full_type = "hybrid",
                                .sliding_type = "hybrid_sliding"};
  family.hf.model_types = {
      {"inkling2_text", {plain_defaults, loop_defaults}, layers, /*has_experts=*/true},
      {"inkling2_loop_text", {loop_defaults}, layers, /*has_experts=*/true},
  };
  family.hf.aliases = {{"moe_intermediate_size", "intermediate_size"},
                       {"conv_kernel_size", "sconv_kernel_size"},
                       {"max_position_embeddings", "model_max_length"}};
  family.hf.expert_count_key = "n_routed_experts";
  family.hf.tokenizer = {.ignores_class = true};
  family.hf.prefixes = {"model.llm."};
  family.hf.tensors = {
      {"embed", "token_embedding"},
      {"embed_norm", "embedding_norm"},
      {"unembed", "head"},
      {"attn_res.output_query", "head_depth"},
      {"attn_res.attn_queries.#", "next_layers.#.attention_depth"},
      {"attn_res.mlp_queries.#", "layers.#.ffn_depth"},
      {"middle_cycle_cross_pass_queries", "outer_messages"},
      {"cross_pass_messages.queries", "outer_messages"},
      {"middle_cycle_cross_pass_kv_queries", "inner_messages"},
      {"cross_pass_messages.kv_queries", "inner_messages"},
      {"layers.#.attn_norm", "layers.#.attention_norm"},
      {"layers.#.mlp_norm", "layers.#.ffn_norm"},
      {"layers.#.q_input_norm", "layers.#.query_input_norm"},
      {"layers.#.k_input_norm", "layers.#.key_input_norm"},
      {"layers.#.v_input_norm", "layers.#.value_input_norm"},
      {"layers.#.attn.wq_du", "layers.#.query"},
      {"layers.#.attn.wk_dv", "layers.#.key"},
      {"layers.#.attn.wv_dv", "layers.#.value"},
      {"layers.#.attn.wr_du", "layers.#.relative"},
      {"layers.#.attn.wo_ud", "layers.#.attention_output"},
      {"layers.#.attn.gate_attn", "layers.#.attention_gate"},
      {"layers.#.attn.attn_sink_proj", "layers.#.sinks"},
      {"layers.#.attn.q_l2_clip.scale", "layers.#.query_clip"},
      {"layers.#.attn.rel_l2_clip.scale", "layers.#.relative_clip"},
      {"layers.#.attn.rel_logits_proj.proj", "layers.#.relative_bias", transposed},
      {"layers.#.attn.k_sconv", "layers.#.key_filter", stack},
      {"layers.#.attn.k_sconv.static_w", "layers.#.key_filter_by_age", transposed},
      {"layers.#.attn.k_sconv.weight_proj", "layers.#.key_filter_taps"},
      {"layers.#.attn.v_sconv", "layers.#.value_filter", stack},
      {"layers.#.attn.v_sconv.static_w", "layers.#.value_filter_by_age", transposed},
      {"layers.#.attn.v_sconv.weight_proj", "layers.#.value_filter_taps"},
      {"layers.#.attn_sconv", "layers.#.attention_filter", stack},
      {"layers.#.mlp_sconv", "layers.#.ffn_filter", stack},
      {"layers.#.mlp.experts.w13_weight", "layers.#.experts.interleaved", stack},
      {"layers.#.mlp.experts.w2_weight", "layers.#.experts.down", stack},
      {"layers.#.controllers.attn.down_weight", "layers.#.query_message_down"},
      {"layers.#.controllers.attn.gain_weight", "layers.#.query_message_gain"},
      {"layers.#.controllers.attn.forget_weight", "layers.#.query_message_forget"},
      {"layers.#.controllers.k.down_weight", "layers.#.key_message_down"},
      {"layers.#.controllers.k.gain_weight", "layers.#.key_message_gain"},
      {"layers.#.controllers.k.forget_weight", "layers.#.key_message_forget"},
      {"layers.#.controllers.v.down_weight", "layers.#.value_message_down"},
      {"layers.#.controllers.v.gain_weight", "layers.#.value_message_gain"},
      {"layers.#.controllers.v.forget_weight", "layers.#.value_message_forget"},
      {"layers.#.controllers.mlp.down_weight", "layers.#.ffn_message_down"},
      {"layers.#.controllers.mlp.gain_weight", "layers.#.ffn_message_gain"},
      {"layers.#.controllers.mlp.forget_weight", "layers.#.ffn_message_forget"},
      // Adapters go by the modules of transformers.
      {"layers.#.self_attn.q_proj.linear", "layers.#.query"},
      {"layers.#.self_attn.k_proj.linear", "layers.#.key"},
      {"layers.#.self_attn.v_proj.linear", "layers.#.value"},
      {"layers.#.self_attn.o_proj.linear", "layers.#.attention_output"},
      {"layers.#.self_attn.o_proj.gate_proj", "layers.#.attention_gate"},
      {"layers.#.self_attn.relative_position_bias.linear", "layers.#.relative"},
      {"layers.#.self_attn.sink_proj", "layers.#.sinks"},
  };
  family.hf.spare_tensors = {"markov_head", "nextn_predict"};
  family.hf.read = read_hf;
  family.hf.after_tensors = as_in_gguf;

  family.gguf.architectures = {
      {.name = "inkling2_loop",
       .has_experts = true,
       .holds = [](const ModelConfig& config) { return config.own<C>().passes > 0; }},
      {.name = "inkling2", .has_experts = true},
  };
  family.gguf.tensors = {
      {"token_embd_norm", "embedding_norm"},
      {"output_res_query", "head_depth"},
      {"blk.#.attn_res_query", "layers.#.attention_depth"},
      {"blk.#.ffn_res_query", "layers.#.ffn_depth"},
      {"blk.#.loop_msg_query", "layers.#.messages"},
      {"blk.#.attn_q_inp_norm", "layers.#.query_input_norm"},
      {"blk.#.attn_k_inp_norm", "layers.#.key_input_norm"},
      {"blk.#.attn_v_inp_norm", "layers.#.value_input_norm"},
      {"blk.#.attn_rel", "layers.#.relative"},
      {"blk.#.attn_sink_proj", "layers.#.sinks"},
      {"blk.#.attn_q_clip", "layers.#.query_clip"},
      {"blk.#.attn_rel_clip", "layers.#.relative_clip"},
      {"blk.#.attn_rel_bias", "layers.#.relative_bias"},
      {"blk.#.attn_k_conv", "layers.#.key_filter"},
      {"blk.#.attn_k_conv_proj", "layers.#.key_filter_taps"},
      {"blk.#.attn_v_conv", "layers.#.value_filter"},
      {"blk.#.attn_v_conv_proj", "layers.#.value_filter_taps"},
      {"blk.#.attn_post_conv", "layers.#.attention_filter"},
      {"blk.#.ffn_post_conv", "layers.#.ffn_filter"},
      {"blk.#.loop_q_ctrl_down", "layers.#.query_message_down"},
      {"blk.#.loop_q_ctrl_gain", "layers.#.query_message_gain"},
      {"blk.#.loop_q_ctrl_forget", "layers.#.query_message_forget"},
      {"blk.#.loop_k_ctrl_down", "layers.#.key_message_down"},
      {"blk.#.loop_k_ctrl_gain", "layers.#.key_message_gain"},
      {"blk.#.loop_k_ctrl_forget", "layers.#.key_message_forget"},
      {"blk.#.loop_v_ctrl_down", "layers.#.value_message_down"},
      {"blk.#.loop_v_ctrl_gain", "layers.#.value_message_gain"},
      {"blk.#.loop_v_ctrl_forget", "layers.#.value_message_forget"},
      {"blk.#.loop_ffn_ctrl_down", "layers.#.ffn_message_down"},
      {"blk.#.loop_ffn_ctrl_gain", "layers.#.ffn_message_gain"},
      {"blk.#.loop_ffn_ctrl_forget", "layers.#.ffn_message_forget"},
  };
  family.gguf.read = read_gguf;
  family.gguf.after_tensors = drop_padding;
  family.gguf.before_writing = join_gates_and_ups;
  family.gguf.write = write_gguf;
  return family;
}

}  // namespace tenon
