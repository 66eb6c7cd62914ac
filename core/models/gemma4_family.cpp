// Gemma 4: Gemma 3 with normalized values, and with some of these: last layers that borrow earlier
// layers' caches, an embedding for each layer, and experts beside the dense network.

#include <cmath>
#include <numbers>

#include "core/models/decoder.hpp"
#include "core/models/feed_forward.hpp"

namespace tenon {
namespace {

Operand own_attention(Decoder& d, Operand x, bool keys_are_values) {
  const uint32_t head_dim = d.layer_heads().head_dim;
  Heads heads;
  if (keys_are_values) {
    const auto both = d.project(
        "qk", x,
        {{"query", d.config.heads * head_dim}, {"key", d.layer_heads().kv_heads * head_dim}});
    heads = {both[0], both[1], both[1]};
  } else {
    heads = d.project_heads(x);
  }
  heads.queries = d.rms_norm("query_norm", heads.queries, head_dim);
  heads.keys = d.rms_norm("key_norm", heads.keys, head_dim);
  heads.values = d.graph.norm("value_norm", heads.values, {d.graph.add_constant(1, head_dim)},
                              {TENON_NORM_RMS, head_dim, d.config.norm_epsilon});
  return d.attend(d.rope(heads));
}

Operand borrowed_attention(Decoder& d, Operand x) {
  // Published models and adapters hold these all the same.
  for (const char* role : {"key", "value", "key_norm"}) d.tensors.ignore(role);
  const uint32_t head_dim = d.layer_heads().head_dim;
  const Operand queries = d.project("query", x, d.config.heads * head_dim);
  return d.attend_to_cache(d.rope("query_rope", d.rms_norm("query_norm", queries, head_dim)));
}

Operand networks(Decoder& d, Operand x, uint32_t width) {
  const ModelConfig& c = d.config;
  const Operand dense = dense_network(d, d.rms_norm("ffn_norm", x), width);
  if (c.experts.count == 0) return dense;
  const Operand cue = d.scale("router_cue", d.rms_norm("router_norm", x), 1 / std::sqrt(c.hidden));
  const WeightId scales = d.vector("expert_scales", c.experts.count);
  Operand routed = routed_experts(d, d.rms_norm("experts_norm", x), cue, Bias::optional, scales);
  routed = d.rms_norm("experts_post_norm", routed);
  return d.graph.add("networks", d.rms_norm("dense_post_norm", dense), routed);
}

/// The inputs of all layers, side by side: the token's own, mixed with a projection of `x`.
Operand layer_inputs(Decoder& d, Operand x) {
  const ModelConfig& c = d.config;
  const uint32_t width = c.layers * c.layer_input;
  Operand own = d.embed("layer_embedding", c.vocabulary, width, TENON_EMBED_BY_TOKEN);
  own = d.scale("scaled_layer_embedding", own, std::sqrt(c.layer_input));
  Operand projected = d.project("layer_projection", x, width);
  projected = d.scale("scaled_layer_projection", projected, 1 / std::sqrt(c.hidden));
  projected = d.rms_norm("layer_projection_norm", projected, c.layer_input);
  return d.scale("layer_inputs", d.graph.add("layer_sum", projected, own), 1 / std::numbers::sqrt2);
}

Operand add_layer_input(Decoder& d, Operand x, Operand input) {
  const Operand gate = d.project("input_gate", x, input.columns);
  const Operand gated =
      d.graph.activation("gated_input", gate, d.narrow("select_input", input), d.activation());
  const Operand projected = d.project("input_projection", gated, d.config.hidden);
  return d.graph.add("input_residual", x, d.rms_norm("input_post_norm", projected));
}

}  // namespace

Operand build_gemma4(Decoder& d) {
  const ModelConfig& c = d.config;
  Operand x = d.scale("embedding", d.embed_tokens(), std::sqrt(c.hidden));
  const Operand inputs = c.layer_input > 0 ? layer_inputs(d, x) : Operand{};
  for (uint32_t layer = 0; layer < c.layers; ++layer) {
    d.enter_layer(layer);
    const bool borrows = layer + c.borrowing_layers >= c.layers;
    Operand y = d.rms_norm("attention_norm", x);
    y = borrows ? borrowed_attention(d, y)
                : own_attention(d, y, c.keys_are_values && c.window_of(layer) == 0);
    y = d.project("attention_output", d.narrow("select_attention", y), c.hidden);
    y = d.rms_norm("attention_post_norm", y);
    x = d.graph.add("attention_residual", d.narrow("select_residual", x), y);

    y = networks(d, x, borrows ? c.borrowing_feed_forward : c.feed_forward);
    x = d.graph.add("ffn_residual", x, d.rms_norm("ffn_post_norm", y));
    if (c.layer_input > 0) {
      x = add_layer_input(d, x, inputs.slice(layer * c.layer_input, c.layer_input));
    }
    x = d.graph.mul_by_vector("output_scale", x, d.vector("output_scale", 1));
  }
  d.enter_layer(std::nullopt);
  return d.head(d.rms_norm("final_norm", x));
}

}  // namespace tenon
