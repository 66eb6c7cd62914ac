// The graph of Gemma 4. Its settings and tensor names are in gemma4.cpp.

#include <cmath>
#include <numbers>

#include "core/models/families/gemma4/gemma4.hpp"
#include "core/models/mlp.hpp"

namespace tenon {
namespace {

Operand attention(ModelBuilder& m, Operand x, bool k_eq_v) {
  const uint32_t head_dim = m.layer_heads().head_dim;
  Heads heads;
  if (k_eq_v) {
    const auto both = m.project(
        "qk", x,
        {{"query", m.config.heads * head_dim}, {"key", m.layer_heads().kv_heads * head_dim}});
    heads = {both[0], both[1], both[1]};
  } else {
    heads = m.project_heads(x);
  }
  heads = m.qk_norm(heads);
  heads.values = m.graph.norm("value_norm", heads.values, {m.graph.add_constant(1, head_dim)},
                              {TENON_NORM_RMS, head_dim, m.config.norm_epsilon});
  return m.attend(m.rope(heads));
}

Operand kv_shared_attention(ModelBuilder& m, Operand x) {
  // Published models and adapters hold these tensors, although the layer does not use them.
  for (const char* role : {"key", "value", "key_norm"}) m.tensors.ignore(role);
  const uint32_t head_dim = m.layer_heads().head_dim;
  const Operand queries = m.project("query", x, m.config.heads * head_dim);
  return m.attend_to_cache(m.rope("query_rope", m.rms_norm("query_norm", queries, head_dim)));
}

/// The dense MLP, plus the routed experts if the model has any.
Operand mlp_and_moe(ModelBuilder& m, Operand x, uint32_t width) {
  const ModelConfig& c = m.config;
  const Operand dense = gated_mlp(m, m.rms_norm("ffn_norm", x), width);
  if (c.experts.count == 0) return dense;
  const Operand router_input =
      m.scale("router_input", m.rms_norm("router_norm", x), 1 / std::sqrt(c.hidden));
  const WeightId scales = m.vector("expert_scales", c.experts.count);
  Operand routed = moe(m, m.rms_norm("experts_norm", x), router_input, {.expert_scales = scales});
  routed = m.rms_norm("experts_post_norm", routed);
  return m.graph.add("mlp_and_moe", m.rms_norm("dense_post_norm", dense), routed);
}

/// The per-layer embeddings (PLE) of all layers, side by side: the token's own, mixed with a
/// projection of `x`. The rows of an image have the padding token.
Operand layer_inputs(ModelBuilder& m, Operand x, uint32_t per_layer) {
  const ModelConfig& c = m.config;
  const uint32_t width = c.layers * per_layer;
  Operand own = m.embed("layer_embedding", c.vocabulary, width, TENON_EMBED_BY_TOKEN);
  own = m.scale("scaled_layer_embedding", own, std::sqrt(per_layer));
  Operand projected = m.project("layer_projection", x, width);
  projected = m.scale("scaled_layer_projection", projected, 1 / std::sqrt(c.hidden));
  projected = m.rms_norm("layer_projection_norm", projected, per_layer);
  return m.scale("layer_inputs", m.graph.add("layer_sum", projected, own), 1 / std::numbers::sqrt2);
}

Operand add_layer_input(ModelBuilder& m, Operand x, Operand input) {
  const Operand gate = m.project("input_gate", x, input.columns);
  const Operand gated = m.graph.activation(
      "gated_input", gate, m.select_output_rows("select_input", input), m.activation());
  const Operand projected = m.project("input_projection", gated, m.config.hidden);
  return m.graph.add("input_residual", x, m.rms_norm("input_post_norm", projected));
}

}  // namespace

Operand build_gemma4(ModelBuilder& m) {
  const ModelConfig& c = m.config;
  const auto& own = c.own<Gemma4Config>();
  m.num_kv_shared_layers = own.num_kv_shared_layers;
  Operand x = m.with_images(m.scale("embedding", m.embed_tokens(), std::sqrt(c.hidden)));
  const Operand inputs =
      own.per_layer_input > 0 ? layer_inputs(m, x, own.per_layer_input) : Operand{};
  for (uint32_t layer = 0; layer < c.layers; ++layer) {
    m.enter_layer(layer);
    const bool shares_kv = layer + own.num_kv_shared_layers >= c.layers;
    Operand y = m.rms_norm("attention_norm", x);
    y = shares_kv ? kv_shared_attention(m, y)
                  : attention(m, y, own.attention_k_eq_v && c.window_of(layer) == 0);
    y = m.project("attention_output", m.select_output_rows("select_attention", y), c.hidden);
    y = m.rms_norm("attention_post_norm", y);
    x = m.graph.add("attention_residual", m.select_output_rows("select_residual", x), y);

    y = mlp_and_moe(m, x, shares_kv ? own.kv_shared_mlp_width : c.feed_forward);
    x = m.graph.add("ffn_residual", x, m.rms_norm("ffn_post_norm", y));
    if (own.per_layer_input > 0) {
      x = add_layer_input(m, x, inputs.slice(layer * own.per_layer_input, own.per_layer_input));
    }
    x = m.graph.mul_by_vector("output_scale", x, m.vector("output_scale", 1));
  }
  m.enter_layer(std::nullopt);
  return m.head(m.rms_norm("final_norm", x));
}

}  // namespace tenon
