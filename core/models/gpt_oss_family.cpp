// gpt-oss: attention with sinks, and experts with biases in every layer.

#include "core/models/decoder.hpp"
#include "core/models/feed_forward.hpp"

namespace tenon {

Operand build_gpt_oss(Decoder& d) {
  Operand x = d.embed_tokens();
  for (uint32_t layer = 0; layer < d.config.layers; ++layer) {
    d.enter_layer(layer);
    const Heads heads = d.rope(d.project_heads(d.rms_norm("attention_norm", x)));
    x = d.add_attention(x, d.attend(heads, d.vector("sinks", d.config.heads)));
    const Operand normed = d.rms_norm("ffn_norm", x);
    x = d.graph.add("ffn_residual", x, routed_experts(d, normed, normed, Bias::required));
  }
  d.enter_layer(std::nullopt);
  return d.head(d.rms_norm("final_norm", x));
}

}  // namespace tenon
