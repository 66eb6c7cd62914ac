#include "core/models/families/gemma.hpp"

#include <algorithm>
#include <cmath>

#include "core/models/decoder.hpp"

namespace tenon {

Operand build_gemma(ModelBuilder& m, bool has_qk_norm) {
  const auto attention = [&](Operand x, uint32_t /*layer*/) {
    const Heads heads = m.project_heads(x);
    return Mixed{m.attend(m.rope(has_qk_norm ? m.qk_norm(heads) : heads))};
  };
  const Operand x =
      m.with_images(m.scale("embedding", m.embed_tokens(), std::sqrt(m.config.hidden)));
  return build_layers(m, x,
                      {.mixer = attention, .after_block = post_norms(m, m.config.norm_epsilon)});
}

ModelFamily gemma_base(std::string_view name, Operand (*build)(ModelBuilder&)) {
  using enum TensorForm;
  constexpr std::string_view gelu = "gelu_pytorch_tanh";
  ConfigKey scalar = nullable("query_pre_attn_scalar", 256);
  scalar.convert = [](float value) { return 1 / std::sqrt(value); };

  ModelFamily family{name, build};
  family.declare({&ModelConfig::activation, {"hidden_activation", gelu}, always(gelu)});
  family.declare(
      {&ModelConfig::attention_scale, scalar, nullable("attention.scale"), valid_factor});
  family.declare({&ModelConfig::logit_cap, nullable("final_logit_softcapping"),
                  nullable("final_logit_softcapping"), valid_factor});
  family.hf.biases = {attention_bias};
  family.hf.tensors = {
      {"layers.#.post_attention_layernorm", "layers.#.attention_post_norm", gain},
      {"layers.#.pre_feedforward_layernorm", "layers.#.ffn_norm", gain},
      {"layers.#.post_feedforward_layernorm", "layers.#.ffn_post_norm", gain},
  };
  family.gguf.tensors = {
      {"blk.#.post_attention_norm", "layers.#.attention_post_norm"},
      {"blk.#.post_ffw_norm", "layers.#.ffn_post_norm"},
  };
  family.gguf.write = write_gemma_window;
  return family;
}

void infer_27b_attention_scale(ModelConfig& config, uint32_t layers_of_27b) {
  if (config.attention_scale > 0 || config.layers != layers_of_27b) return;
  config.attention_scale =
      std::sqrt(static_cast<float>(config.heads) / static_cast<float>(config.hidden));
}

void write_gemma_window(const ModelConfig& config, ConfigSink& file) {
  if (std::ranges::max(config.windows) == 0) file.set("attention.sliding_window", 0U);
}

}  // namespace tenon
