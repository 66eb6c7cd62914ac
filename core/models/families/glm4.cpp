// GLM-4: sandwich norms, and RoPE on adjacent pairs in the first half of each head.

#include "core/models/decoder.hpp"
#include "core/models/family.hpp"

namespace tenon {
namespace {

Operand build(ModelBuilder& m) {
  m.always_rotates_adjacent_pairs = true;
  const auto attention = [&](Operand x, uint32_t /*layer*/) {
    return Mixed{m.attend(m.rope(m.project_heads(x)))};
  };
  return build_layers(m, m.embed_tokens(),
                      {.mixer = attention, .after_block = post_norms(m, m.config.norm_epsilon)});
}

constexpr std::string_view defaults = R"({
  "vocab_size": 151552, "max_position_embeddings": 131072, "num_hidden_layers": 40,
  "intermediate_size": 13696, "num_key_value_heads": 2, "head_dim": 128, "rms_norm_eps": 1.5625e-7,
  "partial_rotary_factor": 0.5, "attention_bias": true})";

}  // namespace

ModelFamily glm4_family() {
  ModelFamily family{"glm4", build};
  family.hf.model_types = {{"glm4", {defaults}}};
  family.hf.biases = {{"attention_bias", {"query", "key", "value"}}};
  family.hf.tensors = {
      {"layers.#.post_self_attn_layernorm", "layers.#.attention_post_norm"},
      {"layers.#.post_mlp_layernorm", "layers.#.ffn_post_norm"},
  };
  family.gguf.architectures = {{"glm4"}};
  family.gguf.tensors = {
      {"blk.#.post_attention_norm", "layers.#.attention_post_norm"},
      {"blk.#.post_ffw_norm", "layers.#.ffn_post_norm"},
      {"blk.#.ffn_up", "layers.#.gate_up"},
  };
  return family;
}

}  // namespace tenon
