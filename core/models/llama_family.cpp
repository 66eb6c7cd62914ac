// Llama, and the models that differ from it only in how they form queries and keys, or in having
// experts: Mistral, Mixtral, Phi-3, OLMoE, Qwen2 and Qwen3.

#include "core/models/decoder.hpp"
#include "core/models/feed_forward.hpp"

namespace tenon {
namespace {

enum class QueryNorm { none, per_head, whole_row };

struct Variant {
  Bias qkv_bias = Bias::optional;
  QueryNorm norm = QueryNorm::none;
};

Operand attention(Decoder& d, Operand x, const Variant& variant) {
  Heads heads = d.project_heads(x, variant.qkv_bias);
  if (variant.norm != QueryNorm::none) {
    std::optional<uint32_t> width;
    if (variant.norm == QueryNorm::per_head) width = d.layer_heads().head_dim;
    heads.queries = d.rms_norm("query_norm", heads.queries, width);
    heads.keys = d.rms_norm("key_norm", heads.keys, width);
  }
  if (d.config.qkv_limit > 0) {
    const auto clamp = [&](std::string_view name, Operand part) {
      return d.graph.activation(name, part, {}, {TENON_ACTIVATION_CLAMP, d.config.qkv_limit});
    };
    heads = {clamp("query_clamp", heads.queries), clamp("key_clamp", heads.keys),
             clamp("value_clamp", heads.values)};
  }
  return d.attend(d.rope(heads));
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
Operand build_olmoe(Decoder& d) { return build(d, {.norm = QueryNorm::whole_row}); }
Operand build_qwen2(Decoder& d) { return build(d, {.qkv_bias = Bias::required}); }
Operand build_qwen3(Decoder& d) { return build(d, {.norm = QueryNorm::per_head}); }

}  // namespace tenon
