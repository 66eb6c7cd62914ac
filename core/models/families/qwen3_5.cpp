// Qwen3.5, dense or with experts: most layers have Gated DeltaNet, the others gated attention.

#include "core/models/families/qwen3_5.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "core/models/decoder.hpp"
#include "core/models/families/qwen3.hpp"

namespace tenon {
namespace {

/// Scales each head to an L2 norm of `length`, by way of an RMS norm.
Operand l2_norm(ModelBuilder& m, std::string_view name, Operand x, double length) {
  constexpr float epsilon = 1e-6F;  // Added to the sum of squares, where an RMS norm has the mean.
  const uint32_t width = m.config.own<DeltaConfig>().key_dim;
  const WeightId gain = m.graph.add_constant(static_cast<float>(length / std::sqrt(width)), width);
  return m.graph.norm(name, x, {gain}, {TENON_NORM_RMS, width, epsilon / width});
}

Operand delta_net(ModelBuilder& m, const DeltaProjections& projected,
                  uint32_t gate = TENON_ACTIVATION_SILU) {
  const auto& c = m.config.own<DeltaConfig>();
  const uint32_t keys = c.key_heads * c.key_dim;
  const uint32_t values = c.value_heads * c.value_dim;
  const Operand qkv = m.graph.activation(
      "delta_activation", m.convolve("delta_filter", projected.qkv), {}, m.activation());
  const DeltaInputs inputs{
      .queries = l2_norm(m, "delta_queries", qkv.slice(0, keys), 1 / std::sqrt(c.key_dim)),
      .keys = l2_norm(m, "delta_keys", qkv.slice(keys, keys), 1),
      .values = qkv.slice(2 * keys, values),
      .a = projected.alpha,
      .b = projected.beta};
  const WeightId rate = m.vector("delta_decay", c.value_heads);
  const WeightId bias =
      m.graph.add_weight(*m.tensors.bias("delta_decay", c.value_heads, Bias::required));
  const Operand y =
      m.graph.gated_delta("delta", inputs, rate, bias, {projected.head_order, c.key_heads});
  return m.graph.activation("gated_delta", projected.gate, m.rms_norm("delta_norm", y, c.value_dim),
                            {gate});
}

DeltaProjections project_delta(ModelBuilder& m, Operand x) {
  const auto& c = m.config.own<DeltaConfig>();
  const auto wide =
      m.project("delta_qkv_gate", x,
                {{"delta_qkv", c.channels()}, {"delta_gate", c.value_heads * c.value_dim}});
  const auto gates = m.project("delta_beta_alpha", x,
                               {{"delta_beta", c.value_heads}, {"delta_alpha", c.value_heads}});
  return {wide[0], wide[1], gates[0], gates[1],
          m.config.has_gguf_head_order ? TENON_HEADS_TILED : TENON_HEADS_GROUPED};
}

Operand build(ModelBuilder& m) { return build_delta_hybrid(m, project_delta); }

std::vector<uint32_t> usual_sections() { return {11, 11, 10}; }

void read_hf(const ConfigSource& file, ModelConfig& config) {
  config.images.rope_sections = usual_sections();
  if (const auto gate = file.text("output_gate_type"); gate && gate != "swish" && gate != "silu") {
    file.refuse("output_gate_type", "the only supported gate is swish");
  }
}

void read_gguf(const ConfigSource& file, ModelConfig& config) {
  read_gguf_delta(file, config);
  config.has_gguf_head_order = file.flag("ssm.v_head_reordered").value_or(true);
  read_gguf_rope_sections(file, usual_sections(), config);
}

void write_gguf(const ModelConfig& config, ConfigSink& file) {
  write_gguf_delta(config, file);
  write_gguf_rope_sections(config, file);
}

/// GGUF tiles the value heads: head h goes with key head h % key_heads, and not with h / ratio.
Shuffles tile_value_heads(std::string_view role, const ModelConfig& config) {
  const auto& delta = config.own<DeltaConfig>();
  const auto heads = [&](uint64_t first, uint64_t run) {
    return Shuffle{first, delta.key_heads, delta.value_heads / delta.key_heads, run};
  };
  const std::string_view name = role.substr(role.rfind('.') + 1);
  if (name == "delta_qkv" || name == "delta_filter") {
    return {.outputs = heads(uint64_t{2} * delta.key_heads * delta.key_dim, delta.value_dim)};
  }
  if (name == "delta_gate") return {.outputs = heads(0, delta.value_dim)};
  if (name == "delta_output") return {.inputs = heads(0, delta.value_dim)};
  if (name == "delta_alpha" || name == "delta_beta" || name == "delta_decay") {
    return {.outputs = heads(0, 1)};
  }
  return {};
}

/// GGUF has one name, attn_qkv, for the fused matrix of either type of layer.
void rename_fused_attention(Checkpoint& checkpoint) {
  const std::vector<bool>& recurrent = checkpoint.config.recurrent;
  for (size_t layer = 0; layer < recurrent.size(); ++layer) {
    if (recurrent[layer]) continue;
    if (auto entry = checkpoint.tensors.extract(fmt::format("layers.{}.delta_qkv.weight", layer))) {
      entry.key() = fmt::format("layers.{}.qkv.weight", layer);
      checkpoint.tensors.insert(std::move(entry));
    }
  }
}

constexpr std::string_view dense_defaults = R"({
  "vocab_size": 248320, "max_position_embeddings": 32768, "intermediate_size": 12288,
  "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256,
  "partial_rotary_factor": 0.25, "full_attention_interval": 4})";

constexpr std::string_view moe_defaults = R"({
  "num_hidden_layers": 40, "hidden_size": 2048, "num_key_value_heads": 2, "num_experts": 256,
  "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512})";

bool is_linear(const ConfigSource& file, const ModelConfig& /*config*/, uint32_t layer) {
  return !ends_period(file, "full_attention_interval", layer);
}

}  // namespace

Operand gated_attention(ModelBuilder& m, Operand x, const std::function<Operand(Heads)>& attend) {
  const uint32_t head_dim = m.layer_heads().head_dim;
  const uint32_t keys = m.layer_heads().kv_heads * head_dim;
  // Each head's query is followed by its gate.
  const auto parts = std::to_array<Inventory::Part>(
      {{"query", 2 * m.config.heads * head_dim}, {"key", keys}, {"value", keys}});
  std::vector<Matrix> matrices = m.tensors.matrices("qkv", parts, x.columns);
  matrices.push_back(matrices[0].deinterleave(1, head_dim));
  matrices[3].role = "query_gate";
  matrices[0] = matrices[0].deinterleave(0, head_dim);
  const std::vector<Operand> products = m.multiply("qkv", x, matrices);

  const Heads heads = m.qk_norm({products[0], products[1], products[2]});
  return m.graph.activation("gated_attention", products[3], attend(m.rope(heads)),
                            {TENON_ACTIVATION_SIGMOID});
}

Operand gated_delta_net(ModelBuilder& m, Operand x, uint32_t gate) {
  return delta_net(m, project_delta(m, x), gate);
}

Operand build_delta_hybrid(ModelBuilder& m, DeltaProjections (*project)(ModelBuilder&, Operand)) {
  const auto attend = [&](const Heads& heads) { return m.attend(heads); };
  const auto mixer = [&](Operand x, uint32_t layer) {
    return m.config.is_recurrent(layer) ? Mixed{delta_net(m, project(m, x)), "delta_output"}
                                        : Mixed{gated_attention(m, x, attend)};
  };
  return build_layers(m, m.with_images(m.embed_tokens()), {mixer});
}

void read_gguf_delta(const ConfigSource& file, ModelConfig& config) {
  auto& delta = config.own<DeltaConfig>();
  const auto listed = file.flags("attention.recurrent_layers", read_block_count(file));
  config.recurrent = listed ? *listed : read_layer_mask(file, "full_attention_interval");
  const uint32_t values =
      file.required_integer("ssm.inner_size", 1, delta.value_heads * max_head_dim);
  if (values % delta.value_heads != 0) {
    file.reject("ssm.inner_size", "a multiple of ssm.time_step_rank");
  }
  delta.value_dim = values / delta.value_heads;
}

void write_gguf_delta(const ModelConfig& config, ConfigSink& file) {
  const auto& delta = config.own<DeltaConfig>();
  const auto first_full = std::ranges::find(config.recurrent, false) - config.recurrent.begin();
  file.set("attention.recurrent_layers", config.recurrent);
  file.set("full_attention_interval", static_cast<uint32_t>(first_full + 1));
  file.set("ssm.inner_size", delta.value_heads * delta.value_dim);
}

ModelFamily qwen3_5_family() {
  using enum TensorForm;
  using C = DeltaConfig;
  ModelFamily family{"qwen3_5", build};
  family.declare({&C::key_heads, {"linear_num_key_heads", 16}, {"ssm.group_count"}, valid_heads});
  family.declare(
      {&C::value_heads, {"linear_num_value_heads", 32}, {"ssm.time_step_rank"}, valid_heads});
  family.declare({&C::key_dim, {"linear_key_head_dim", 128}, {"ssm.state_size"}, valid_head_dim});
  family.declare({&C::value_dim, {"linear_value_head_dim", 128}, derived, valid_head_dim});
  family.declare({&ModelConfig::conv_kernel,
                  {"linear_conv_kernel_dim", 4},
                  {"ssm.conv_kernel"},
                  {2, max_taps}});
  family.declare_for_experts(expert_width_field());
  family.declare_for_experts(shared_expert_field());

  constexpr LayerPattern hybrid{LayerPattern::Type::linear_attention, is_linear};
  family.hf.model_types = {
      {"qwen3_5_text", {dense_defaults}, hybrid},
      {.name = "qwen3_5_moe_text",
       .defaults = {moe_defaults, dense_defaults},
       .layers = hybrid,
       .has_experts = true},
  };
  family.hf.tokenizer = qwen2_tokenizer;
  family.hf.tokenizer_also_for = {"qwen3_5", "qwen3_5_moe"};
  family.hf.biases = {attention_bias};
  family.hf.tensors = {
      {"layers.#.linear_attn.in_proj_qkv", "layers.#.delta_qkv"},
      {"layers.#.linear_attn.in_proj_z", "layers.#.delta_gate"},
      {"layers.#.linear_attn.in_proj_a", "layers.#.delta_alpha"},
      {"layers.#.linear_attn.in_proj_b", "layers.#.delta_beta"},
      {"layers.#.linear_attn.conv1d", "layers.#.delta_filter", filter},
      {"layers.#.linear_attn.A_log", "layers.#.delta_decay", log_decay},
      {"layers.#.linear_attn.dt", "layers.#.delta_decay"},
      {"layers.#.linear_attn.norm", "layers.#.delta_norm"},  // The only gain without the offset.
      {"layers.#.linear_attn.out_proj", "layers.#.delta_output"},
  };
  family.hf.gain_offset = 1;
  family.hf.read = read_hf;

  family.gguf.architectures = {{"qwen35"}, {.name = "qwen35moe", .has_experts = true}};
  family.gguf.defaults = R"({"full_attention_interval": 4})";
  family.gguf.tensors = {
      {"blk.#.post_attention_norm", "layers.#.ffn_norm"},
      {"blk.#.attn_qkv", "layers.#.delta_qkv"},
      {"blk.#.attn_gate", "layers.#.delta_gate"},
      {"blk.#.attn_qkv_gate", "layers.#.delta_qkv_gate"},
      {"blk.#.ssm_beta", "layers.#.delta_beta"},
      {"blk.#.ssm_alpha", "layers.#.delta_alpha"},
      {"blk.#.ssm_beta_alpha", "layers.#.delta_beta_alpha"},
      {"blk.#.ssm_conv1d", "layers.#.delta_filter", filter},
      {.stored = "blk.#.ssm_a", .role = "layers.#.delta_decay", .is_bare = true},
      {"blk.#.ssm_dt", "layers.#.delta_decay"},
      {"blk.#.ssm_norm", "layers.#.delta_norm"},
      {"blk.#.ssm_out", "layers.#.delta_output"},
  };
  family.gguf.read = read_gguf;
  family.gguf.reorder_heads = tile_value_heads;
  family.gguf.after_tensors = rename_fused_attention;
  family.gguf.write = write_gguf;
  return family;
}

}  // namespace tenon
