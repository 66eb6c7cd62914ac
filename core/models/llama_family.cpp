// Llama and Mistral, and the Qwen models that differ from them only in how they form queries.

#include <array>

#include "core/models/decoder.hpp"

namespace tenon {
namespace {

struct Variant {
  Decoder::Bias qkv_bias = Decoder::Bias::optional;
  bool normalizes_heads = false;
};

Operand attention(Decoder& d, Operand x, const Variant& variant) {
  const ModelConfig& c = d.config;
  const std::array products{
      d.matrix("query", c.heads * c.head_dim, c.hidden, variant.qkv_bias),
      d.matrix("key", c.kv_heads * c.head_dim, c.hidden, variant.qkv_bias),
      d.matrix("value", c.kv_heads * c.head_dim, c.hidden, variant.qkv_bias),
  };
  const std::vector<Operand> qkv = d.graph.linear("qkv", x, products);
  Operand queries = qkv[0];
  Operand keys = qkv[1];
  if (variant.normalizes_heads) {
    queries = d.rms_norm("query_norm", queries, c.head_dim);
    keys = d.rms_norm("key_norm", keys, c.head_dim);
  }
  queries = d.rope("query_rope", queries);
  keys = d.rope("key_rope", keys);
  return d.attend(queries, keys, qkv[2]);
}

Operand feed_forward(Decoder& d, Operand x) {
  const ModelConfig& c = d.config;
  const std::array products{d.matrix("gate", c.feed_forward, c.hidden),
                            d.matrix("up", c.feed_forward, c.hidden)};
  const std::vector<Operand> gate_up = d.graph.linear("gate_up", x, products);
  return d.project("down", d.activate(gate_up[0], gate_up[1]), c.hidden);
}

Operand build(Decoder& d, const Variant& variant) {
  Operand x = d.embed_tokens();
  for (uint32_t layer = 0; layer < d.config.layers; ++layer) {
    d.enter_layer(layer);
    x = d.add_attention(x, attention(d, d.rms_norm("attention_norm", x), variant));
    x = d.graph.add("ffn_residual", x, feed_forward(d, d.rms_norm("ffn_norm", x)));
  }
  d.enter_layer(std::nullopt);
  return d.head(d.rms_norm("final_norm", x));
}

}  // namespace

Operand build_llama(Decoder& d) { return build(d, {}); }
Operand build_qwen2(Decoder& d) { return build(d, {.qkv_bias = Decoder::Bias::required}); }
Operand build_qwen3(Decoder& d) { return build(d, {.normalizes_heads = true}); }

}  // namespace tenon
