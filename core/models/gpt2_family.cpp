// GPT-2: learned positions, layer norms, and a bias on every product.

#include "core/models/decoder.hpp"

namespace tenon {
namespace {

constexpr Bias biased = Bias::required;

Operand attention(Decoder& d, Operand x) {
  const uint32_t width = d.config.hidden;
  const Operand qkv = d.project("qkv", x, 3 * width, biased);
  return d.attend({qkv.slice(0, width), qkv.slice(width, width), qkv.slice(2 * width, width)});
}

Operand feed_forward(Decoder& d, Operand x) {
  const Operand up = d.project("up", x, d.config.feed_forward, biased);
  return d.project("down", d.activate(up), d.config.hidden, biased);
}

}  // namespace

Operand build_gpt2(Decoder& d) {
  const Operand tokens = d.embed_tokens();
  const Operand positions =
      d.embed("position_embedding", d.config.context, d.config.hidden, TENON_EMBED_BY_POSITION);
  Operand x = d.graph.add("embedding", tokens, positions);
  for (uint32_t layer = 0; layer < d.config.layers; ++layer) {
    d.enter_layer(layer);
    x = d.add_attention(x, attention(d, d.layer_norm("attention_norm", x)), biased);
    x = d.graph.add("ffn_residual", x, feed_forward(d, d.layer_norm("ffn_norm", x)));
  }
  d.enter_layer(std::nullopt);
  return d.head(d.layer_norm("final_norm", x));
}

}  // namespace tenon
