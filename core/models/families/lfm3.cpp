// LFM3: LFM2 with sandwich norms, sliding layers, and a gate on each head of its attention.

#include <algorithm>

#include "core/models/families/lfm2.hpp"

namespace tenon {
namespace {

struct Lfm3Config {
  bool use_sandwich_norm = true;
  bool use_attention_gate = true;
};

Operand attention(ModelBuilder& m, Operand x) {
  const auto attend = [&](const Heads& heads) { return m.attend(m.rope(m.qk_norm(heads))); };
  if (!m.config.own<Lfm3Config>().use_attention_gate) return attend(m.project_heads(x));
  const auto [heads, logits] = m.project_gated_heads(x, m.config.heads);
  const Operand gates = m.graph.activation("head_gates", logits, {}, {TENON_ACTIVATION_SIGMOID});
  return m.graph.mul("gated_attention", attend(heads), gates);
}

Operand build(ModelBuilder& m) {
  LayerParts parts{[&](Operand x, uint32_t layer) {
    return m.config.is_recurrent(layer) ? short_convolution(m, x) : Mixed{attention(m, x)};
  }};
  if (m.config.own<Lfm3Config>().use_sandwich_norm)
    parts.after_block = post_norms(m, m.config.norm_epsilon);
  return build_layers(m, m.embed_tokens(), parts);
}

bool is_conv(const ConfigSource& /*file*/, const ModelConfig& /*config*/, uint32_t layer) {
  return layer == 0 || layer % 2 == 1;
}

/// Without `layer_types`, every other layer of attention slides.
void imply_windows(const ConfigSource& file, ModelConfig& config) {
  if (file.has("layer_types")) return;
  for (uint32_t layer = 4; layer < config.layers; layer += 4) {
    config.windows[layer] = file.required_integer("sliding_window", 1, max_positions);
  }
}

void find_optional_parts(Checkpoint& checkpoint) {
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(checkpoint.tensors,
                               [&](const auto& entry) { return entry.first.ends_with(ending); });
  };
  checkpoint.config.own<Lfm3Config>() = {has("_post_norm.weight"), has(".attention_gate.weight")};
}

constexpr std::string_view defaults = R"({
  "vocab_size": 128000, "max_position_embeddings": 128000, "num_hidden_layers": 24,
  "hidden_size": 2048, "intermediate_size": 7680, "num_attention_heads": 16,
  "num_key_value_heads": 4, "head_dim": 128, "sliding_window": 256, "conv_L_cache": 7,
  "tie_word_embeddings": true, "rope_theta": 1e6,
  "rope_parameters": {
    "sliding_attention": {"rope_theta": 10000},
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.5}}})";

}  // namespace

ModelFamily lfm3_family() {
  ModelFamily family = lfm_base("lfm3", build);
  family.declare({&Lfm3Config::use_sandwich_norm, {"use_sandwich_norm", true}, derived});
  family.declare({&Lfm3Config::use_attention_gate, {"use_attention_gate", true}, derived});

  family.hf.model_types = {{"lfm3", {defaults}, LayerPattern{LayerPattern::Type::conv, is_conv}}};
  family.hf.aliases = {{"norm_eps", "rms_norm_eps"}};
  family.hf.tensors.insert(family.hf.tensors.end(),
                           {
                               {"layers.#.self_attn.g_proj", "layers.#.attention_gate"},
                               {"layers.#.self_attn.gate_proj", "layers.#.attention_gate"},
                               {"layers.#.post_operator_norm", "layers.#.attention_post_norm"},
                               {"layers.#.post_ffn_norm", "layers.#.ffn_post_norm"},
                           });
  family.hf.read = imply_windows;

  family.gguf.architectures = {{.name = "lfm3", .is_hybrid = true}};
  family.gguf.has_local_rope = true;
  family.gguf.tensors.push_back({"blk.#.post_attention_norm", "layers.#.attention_post_norm"});
  family.gguf.tensors.push_back({"blk.#.post_ffw_norm", "layers.#.ffn_post_norm"});
  family.gguf.after_tensors = find_optional_parts;
  return family;
}

}  // namespace tenon
