#include "core/models/decoder.hpp"

#include "core/models/mlp.hpp"

namespace tenon {

Operand build_decoder(ModelBuilder& m, const SelfAttention& attention) {
  Operand x = m.with_images(m.embed_tokens());
  for (uint32_t layer = 0; layer < m.config.layers; ++layer) {
    m.enter_layer(layer);
    x = m.add_attention(x, attention(m.rms_norm("attention_norm", x), layer));
    x = m.graph.add("ffn_residual", x, mlp_or_moe(m, m.rms_norm("ffn_norm", x)));
    x = m.add_deepstack(x);
  }
  m.enter_layer(std::nullopt);
  return m.head(m.rms_norm("final_norm", x));
}

Operand build_llama(ModelBuilder& m) {
  return build_decoder(m,
                       [&](Operand x, uint32_t) { return m.attend(m.rope(m.project_heads(x))); });
}

}  // namespace tenon
