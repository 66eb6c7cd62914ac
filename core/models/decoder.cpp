#include "core/models/decoder.hpp"

#include "core/models/mlp.hpp"

namespace tenon {

decltype(LayerParts::after_block) post_norms(ModelBuilder& m, float epsilon) {
  return [&m, epsilon](const std::string& block, Operand y) {
    const std::string role = block + "_post_norm";
    return m.graph.norm(role, y, {m.vector(role, y.columns)}, {TENON_NORM_RMS, y.columns, epsilon});
  };
}

Operand build_layers(ModelBuilder& m, Operand x, const LayerParts& parts) {
  const auto add_block = [&](const std::string& block, Operand y) {
    x = m.graph.add(block + "_residual", x, parts.after_block ? parts.after_block(block, y) : y);
  };
  for (uint32_t layer = 0; layer < m.config.layers; ++layer) {
    m.enter_layer(layer);
    const auto [rows, projection] = parts.mixer(m.rms_norm("attention_norm", x), layer);
    x = m.select_output_rows("select_residual", x);
    add_block("attention", m.project(projection, m.select_output_rows("select_attention", rows),
                                     m.config.hidden));
    const Operand normed = m.rms_norm("ffn_norm", x);
    add_block("ffn", parts.mlp ? parts.mlp(normed) : mlp_or_moe(m, normed));
    x = m.add_deepstack(x);
  }
  m.enter_layer(std::nullopt);
  return m.head(m.rms_norm("final_norm", x));
}

Operand build_decoder(ModelBuilder& m, const SelfAttention& attention) {
  return build_layers(m, m.with_images(m.embed_tokens()),
                      {[&](Operand x, uint32_t layer) { return Mixed{attention(x, layer)}; }});
}

Operand build_llama(ModelBuilder& m) {
  return build_decoder(m,
                       [&](Operand x, uint32_t) { return m.attend(m.rope(m.project_heads(x))); });
}

}  // namespace tenon
