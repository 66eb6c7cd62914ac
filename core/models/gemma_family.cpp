// Gemma 2 and 3: a scaled embedding, and a norm after each block as well as before it.

#include <cmath>

#include "core/models/decoder.hpp"
#include "core/models/feed_forward.hpp"

namespace tenon {
namespace {

Operand attention(Decoder& d, Operand x, bool normalizes_heads) {
  Heads heads = d.project_heads(x);
  if (normalizes_heads) {
    heads.queries = d.rms_norm("query_norm", heads.queries, d.layer_heads().head_dim);
    heads.keys = d.rms_norm("key_norm", heads.keys, d.layer_heads().head_dim);
  }
  const Operand mixed = d.narrow("select_attention", d.attend(d.rope(heads)));
  return d.rms_norm("attention_post_norm", d.project("attention_output", mixed, d.config.hidden));
}

Operand build(Decoder& d, bool normalizes_heads) {
  Operand x = d.scale("embedding", d.embed_tokens(), std::sqrt(d.config.hidden));
  for (uint32_t layer = 0; layer < d.config.layers; ++layer) {
    d.enter_layer(layer);
    const Operand attended = attention(d, d.rms_norm("attention_norm", x), normalizes_heads);
    x = d.graph.add("attention_residual", d.narrow("select_residual", x), attended);
    const Operand fed = feed_forward(d, d.rms_norm("ffn_norm", x));
    x = d.graph.add("ffn_residual", x, d.rms_norm("ffn_post_norm", fed));
  }
  d.enter_layer(std::nullopt);
  return d.head(d.rms_norm("final_norm", x));
}

}  // namespace

Operand build_gemma2(Decoder& d) { return build(d, false); }
Operand build_gemma3(Decoder& d) { return build(d, true); }

}  // namespace tenon
