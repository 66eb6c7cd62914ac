#include "core/models/families/gemma.hpp"

#include <algorithm>
#include <cmath>

#include "core/models/mlp.hpp"

namespace tenon {
namespace {

Operand attention(ModelBuilder& m, Operand x, bool has_qk_norm) {
  Heads heads = m.project_heads(x);
  if (has_qk_norm) heads = m.qk_norm(heads);
  const Operand mixed = m.select_output_rows("select_attention", m.attend(m.rope(heads)));
  return m.rms_norm("attention_post_norm", m.project("attention_output", mixed, m.config.hidden));
}

}  // namespace

Operand build_gemma(ModelBuilder& m, bool has_qk_norm) {
  Operand x = m.with_images(m.scale("embedding", m.embed_tokens(), std::sqrt(m.config.hidden)));
  for (uint32_t layer = 0; layer < m.config.layers; ++layer) {
    m.enter_layer(layer);
    const Operand attended = attention(m, m.rms_norm("attention_norm", x), has_qk_norm);
    x = m.graph.add("attention_residual", m.select_output_rows("select_residual", x), attended);
    const Operand mlp = gated_mlp(m, m.rms_norm("ffn_norm", x), m.config.feed_forward);
    x = m.graph.add("ffn_residual", x, m.rms_norm("ffn_post_norm", mlp));
  }
  m.enter_layer(std::nullopt);
  return m.head(m.rms_norm("final_norm", x));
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
