// Granite: Llama with four multipliers. It may have experts, and Granite 4 has Mamba-2 layers.

#include <algorithm>

#include <fmt/core.h>

#include "core/models/mamba.hpp"
#include "core/models/mlp.hpp"

namespace tenon {
namespace {

struct GraniteConfig {
  float embedding_multiplier = 1;
  float residual_multiplier = 1;
  float logits_scaling = 1;  ///< It divides them.
  bool has_rope = true;
  MambaConfig mamba;
};

Operand build(ModelBuilder& m) {
  const auto& c = m.config.own<GraniteConfig>();
  const auto mixer = [&](Operand x, uint32_t layer) {
    if (m.config.is_recurrent(layer)) return mamba_mixer(m, x, c.mamba);
    const Heads heads = m.project_heads(x);
    return Mixed{m.attend(c.has_rope ? m.rope(heads) : heads)};
  };
  // Granite 4's folders call a dense MLP the shared one.
  const auto mlp = [&](Operand x) {
    const bool is_only_shared = m.config.experts.count == 0 && m.tensors.has("shared_down");
    return is_only_shared ? gated_mlp(m, x, m.config.feed_forward, "shared_") : mlp_or_moe(m, x);
  };
  const auto damp = [&](const std::string& block, Operand y) {
    return m.scale(block + "_multiplier", y, c.residual_multiplier);
  };
  m.logit_factor = 1.0 / c.logits_scaling;
  return build_layers(m, m.scale("embedding", m.embed_tokens(), c.embedding_multiplier),
                      {mixer, mlp, damp});
}

void read_hf(const ConfigSource& file, ModelConfig& config) {
  if (file.text("model_type") != "granitemoehybrid") return;
  auto& c = config.own<GraniteConfig>();
  c.has_rope = file.text("position_embedding_type") == "rope";
  if (config.experts.count == 0)
    config.feed_forward = file.required_integer("shared_intermediate_size", 1, max_width);
  if (std::ranges::none_of(config.recurrent, std::identity())) return;

  if (config.activation != ModelConfig::Activation::silu) {
    file.refuse("hidden_act", "Mamba's layers support only silu");
  }
  refuse_step_limit(file, "time_step_limit");
  config.conv_kernel = file.required_integer("mamba_d_conv", 2, max_taps);
  const uint32_t heads = file.required_integer("mamba_n_heads", 1, max_heads);
  const uint32_t inner = file.required_integer("mamba_expand", 1, 16) * config.hidden;
  if (inner % heads != 0 || inner / heads > max_head_dim) {
    file.reject("mamba_n_heads", "a divisor of mamba_expand * hidden_size");
  }
  c.mamba = {.heads = heads,
             .head_dim = inner / heads,
             .state_dim = file.required_integer("mamba_d_state", 1, max_head_dim),
             .groups = file.required_integer("mamba_n_groups", 1, heads)};
}

// For this family, llama.cpp takes that key to say whether there is RoPE at all.
constexpr std::string_view has_rope_key = "rope.scaling.finetuned";

void read_gguf(const ConfigSource& file, ModelConfig& config) {
  auto& c = config.own<GraniteConfig>();
  c.has_rope = file.flag(has_rope_key).value_or(true);
  c.mamba = read_gguf_mamba(file, config);
  if (config.experts.count > 0) return;
  const auto shared = file.integer("expert_shared_feed_forward_length", 0, max_width).value_or(0);
  if (shared > 0) config.feed_forward = shared;
}

void write_gguf(const ModelConfig& config, ConfigSink& file) {
  const auto& c = config.own<GraniteConfig>();
  file.set(has_rope_key, c.has_rope);
  write_gguf_mamba(config, c.mamba, file);
}

void shape_for_gguf(Checkpoint& checkpoint) {
  shape_mamba_for_gguf(checkpoint, checkpoint.config.own<GraniteConfig>().mamba);
  auto& tensors = checkpoint.tensors;
  const std::string_view kind = checkpoint.config.experts.count > 0 ? "shared_" : "";
  for (uint32_t layer = 0; layer < checkpoint.config.layers; ++layer) {
    const auto key = [&](std::string_view prefix, std::string_view role) {
      return fmt::format("layers.{}.{}{}.weight", layer, prefix, role);
    };
    const auto both = tensors.extract(key("shared_", "gate_up"));
    if (!both) continue;
    const uint32_t width = both.mapped().rows / 2;
    tensors[key(kind, "gate")] = slice_rows(both.mapped(), 0, width);
    tensors[key(kind, "up")] = slice_rows(both.mapped(), width, width);
    auto down = tensors.extract(key("shared_", "down"));
    tensors[key(kind, "down")] = std::move(down.mapped());
  }
}

constexpr std::string_view defaults = R"({
  "vocab_size": 32000, "max_position_embeddings": 2048, "intermediate_size": 11008})";

constexpr std::string_view moe_defaults = R"({"num_experts": 8, "num_experts_per_tok": 2})";

constexpr std::string_view hybrid_defaults = R"({
  "shared_intermediate_size": 1024, "mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256,
  "mamba_d_conv": 4, "mamba_expand": 2, "mamba_conv_bias": true})";

}  // namespace

ModelFamily granite_family() {
  using enum TensorForm;
  using C = GraniteConfig;
  ModelFamily family{"granite", build};
  family.declare({&ModelConfig::attention_scale,
                  {"attention_multiplier", 1},
                  nullable("attention.scale"),
                  valid_factor});
  family.declare({&C::embedding_multiplier,
                  {"embedding_multiplier", 1},
                  {"embedding_scale", 1},
                  valid_factor});
  family.declare(
      {&C::residual_multiplier, {"residual_multiplier", 1}, {"residual_scale", 1}, valid_factor});
  family.declare({&C::logits_scaling, {"logits_scaling", 1}, {"logit_scale", 1}, valid_factor});
  family.declare_for_experts({&ExpertConfig::has_shared_gate, always(false), always(false)});
  family.declare_for_experts({&ExpertConfig::shared_width,
                              nullable("shared_intermediate_size"),
                              nullable("expert_shared_feed_forward_length"),
                              {0, max_width}});

  family.hf.model_types = {
      {"granite", {defaults}},
      {.name = "granitemoe", .defaults = {moe_defaults, defaults}, .has_experts = true},
      {.name = "granitemoeshared", .defaults = {moe_defaults, defaults}, .has_experts = true},
      {.name = "granitemoehybrid",
       .defaults = {hybrid_defaults, moe_defaults, defaults},
       .layers = LayerPattern{LayerPattern::Type::linear_attention},
       .has_experts = true},
  };
  family.hf.biases = {attention_bias,
                      mlp_bias,
                      {"mamba_conv_bias", {"mamba_filter"}},
                      {"mamba_proj_bias", {"mamba_input", "mamba_output"}}};
  family.hf.tensors = {
      {"layers.#.block_sparse_moe.router.layer", "layers.#.router"},
      {"layers.#.block_sparse_moe.router", "layers.#.router"},
      {"layers.#.block_sparse_moe.input_linear", "layers.#.experts.gate_up", stack},
      {"layers.#.block_sparse_moe.output_linear", "layers.#.experts.down", stack},
      {"layers.#.block_sparse_moe.experts.gate_up_proj", "layers.#.experts.gate_up", stack},
      {"layers.#.block_sparse_moe.experts.down_proj", "layers.#.experts.down", stack},
      {"layers.#.shared_mlp.input_linear", "layers.#.shared_gate_up"},
      {"layers.#.shared_mlp.output_linear", "layers.#.shared_down"},
      {"layers.#.mamba.in_proj", "layers.#.mamba_input"},
      {"layers.#.mamba.conv1d", "layers.#.mamba_filter", filter},
      {"layers.#.mamba.A_log", "layers.#.mamba_decay", log_decay},
      {"layers.#.mamba.dt", "layers.#.mamba_decay"},
      {"layers.#.mamba.D", "layers.#.mamba_skip"},
      {"layers.#.mamba.norm", "layers.#.mamba_norm"},
      {"layers.#.mamba.out_proj", "layers.#.mamba_output"},
  };
  family.hf.read = read_hf;

  family.gguf.architectures = {{"granite"},
                               {.name = "granitemoe", .has_experts = true},
                               {.name = "granitehybrid", .has_experts = true, .is_hybrid = true}};
  family.gguf.defaults = R"({"expert_count": 0})";
  family.gguf.adjacent_pairs = true;
  add_gguf_mamba_names(family.gguf);
  family.gguf.read = read_gguf;
  family.gguf.before_writing = shape_for_gguf;
  family.gguf.write = write_gguf;
  return family;
}

}  // namespace tenon
