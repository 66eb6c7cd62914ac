// Muse Glimmer: sandwich norms and gated attention. Only its sliding layers have RoPE.

#include <fmt/core.h>

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {
namespace {

struct MuseConfig {
  float qk_scale_factor = 1;
  float output_multiplier = 1;
  float post_norm_eps = 0;
};

Operand build(ModelBuilder& m) {
  const auto& c = m.config.own<MuseConfig>();
  const auto attention = [&](Operand x, uint32_t layer) {
    const auto [projected, gate] =
        m.project_gated_heads(x, m.config.heads * m.layer_heads().head_dim);
    const Heads heads = m.qk_norm(projected);
    const Operand attended = m.attend(m.config.window_of(layer) > 0 ? m.rope(heads) : heads);
    return Mixed{m.graph.activation("gated_attention", gate, attended, {TENON_ACTIVATION_SIGMOID})};
  };
  m.logit_factor = c.output_multiplier;
  const Operand x = m.unweighted_norm("embedding_norm", m.embed_tokens(), m.config.hidden);
  return build_layers(m, x, {.mixer = attention, .after_block = post_norms(m, c.post_norm_eps)});
}

/// Every fourth layer is global, counted from the last.
bool slides(const ConfigSource& /*file*/, const ModelConfig& config, uint32_t layer) {
  return (config.layers - 1 - layer) % 4 != 0;
}

void check_rope_layers(const ConfigSource& file, ModelConfig& config) {
  constexpr std::string_view key = "layer_rope_theta";
  const auto thetas = file.numbers(key, config.layers, 0, max_theta);
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const bool has_rope = thetas ? (*thetas)[layer] != 0 : slides(file, config, layer);
    if (has_rope != (config.window_of(layer) > 0)) {
      file.refuse(thetas ? key : "layer_types",
                  "the sliding layers, and only they, must have RoPE");
    }
  }
}

/// Its QK-norm has no weights. GGUF gives it constant ones, which hold the scale.
void add_qk_gains(Checkpoint& checkpoint) {
  const ModelConfig& config = checkpoint.config;
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    for (const auto& [role, gain] :
         {std::pair{"query_norm", config.own<MuseConfig>().qk_scale_factor}, {"key_norm", 1.0F}}) {
      const std::string key = fmt::format("layers.{}.{}.weight", layer, role);
      checkpoint.tensors[key] = tensor_from_floats(key, std::vector(config.head_dim, gain));
    }
  }
}

constexpr std::string_view defaults = R"({
  "vocab_size": 202048, "max_position_embeddings": 131072, "num_hidden_layers": 52,
  "hidden_size": 6656, "intermediate_size": 19968, "num_key_value_heads": 2, "head_dim": 128,
  "rms_norm_eps": 1e-5, "sliding_window": 2048})";

}  // namespace

ModelFamily muse_glimmer_family() {
  using enum TensorForm;
  using C = MuseConfig;
  ModelFamily family{"muse_glimmer", build};
  family.declare({&ModelConfig::activation, {"hidden_activation", "silu"}, always("silu")});
  family.declare({&ModelConfig::logit_cap,
                  {"final_logit_softcapping", 20},
                  {"final_logit_softcapping", 30},
                  valid_factor});
  family.declare({&C::qk_scale_factor, {"qk_scale_factor", 3.87}, derived, valid_factor});
  family.declare({&C::output_multiplier,
                  {"output_multiplier", 0.19611613513818404},
                  {"logit_scale"},
                  valid_factor});
  family.declare({&C::post_norm_eps, {"post_norm_eps", 1e-8}, always(1e-8), {min_epsilon, 1}});

  family.hf.model_types = {{"muse_glimmer_text", {defaults}, LayerPattern{.includes = slides}}};
  family.hf.biases = {attention_bias};
  family.hf.tensors = {
      {"norm", "final_norm"},  // The only gain without the offset.
      {"layers.#.self_attn.gate_proj", "layers.#.attention_gate"},
      {"layers.#.post_attention_layernorm", "layers.#.attention_post_norm", gain},
      {"layers.#.pre_feedforward_layernorm", "layers.#.ffn_norm", gain},
      {"layers.#.post_feedforward_layernorm", "layers.#.ffn_post_norm", gain},
  };
  family.hf.spare_tensors = {"vision_adapter", "vision_projection"};
  family.hf.gain_offset = 1;
  family.hf.read = check_rope_layers;
  family.hf.after_tensors = add_qk_gains;

  family.gguf.architectures = {{"muse-glimmer"}};
  family.gguf.defaults = R"({"attention.sliding_window_pattern": 4})";
  family.gguf.adjacent_pairs = true;
  family.gguf.tensors = {
      {"blk.#.post_attention_norm", "layers.#.attention_post_norm"},
      {"blk.#.post_ffw_norm", "layers.#.ffn_post_norm"},
  };
  return family;
}

}  // namespace tenon
