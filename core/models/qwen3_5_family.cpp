// Qwen3.5, dense or with experts: most layers have a gated delta net, the others gated attention.

#include <array>
#include <cmath>

#include "core/models/decoder.hpp"
#include "core/models/feed_forward.hpp"

namespace tenon {
namespace {

Operand gated_attention(Decoder& d, Operand x) {
  const uint32_t head_dim = d.layer_heads().head_dim;
  const uint32_t keys = d.layer_heads().kv_heads * head_dim;
  // Each head's query is followed by its gate.
  const auto parts = std::to_array<Inventory::Part>(
      {{"query", 2 * d.config.heads * head_dim}, {"key", keys}, {"value", keys}});
  std::vector<Matrix> matrices = d.tensors.matrices("qkv", parts, x.columns);
  matrices.push_back(matrices[0].strand(1, head_dim));
  matrices[3].role = "query_gate";
  matrices[0] = matrices[0].strand(0, head_dim);
  const std::vector<Operand> products = d.multiply("qkv", x, matrices);

  const Heads heads{d.rms_norm("query_norm", products[0], head_dim),
                    d.rms_norm("key_norm", products[1], head_dim), products[2]};
  return d.graph.activation("gated_attention", products[3], d.attend(d.rope(heads)),
                            {TENON_ACTIVATION_SIGMOID});
}

/// Gives each head this Euclidean length.
Operand with_length(Decoder& d, std::string_view name, Operand x, double length) {
  constexpr float epsilon = 1e-6F;  // Added to the sum of squares, where an RMS norm has the mean.
  const uint32_t width = d.config.delta.key_dim;
  const WeightId gain = d.graph.add_constant(static_cast<float>(length / std::sqrt(width)), width);
  return d.graph.norm(name, x, {gain}, {TENON_NORM_RMS, width, epsilon / width});
}

Operand delta_net(Decoder& d, Operand x) {
  const DeltaConfig& c = d.config.delta;
  const uint32_t keys = c.key_heads * c.key_dim;
  const uint32_t values = c.value_heads * c.value_dim;
  const uint32_t channels = 2 * keys + values;
  const auto wide =
      d.project("delta_qkv_gate", x, {{"delta_qkv", channels}, {"delta_gate", values}});
  const auto gates = d.project("delta_beta_alpha", x,
                               {{"delta_beta", c.value_heads}, {"delta_alpha", c.value_heads}});

  const WeightId filter = d.vector("delta_filter", c.taps * channels);
  Operand qkv = d.graph.causal_conv1d("delta_filter", wide[0], {filter}, {c.taps});
  qkv = d.graph.activation("delta_activation", qkv, {}, d.activation());
  const DeltaInputs inputs{
      .queries = with_length(d, "delta_queries", qkv.slice(0, keys), 1 / std::sqrt(c.key_dim)),
      .keys = with_length(d, "delta_keys", qkv.slice(keys, keys), 1),
      .values = qkv.slice(2 * keys, values),
      .a = gates[1],
      .b = gates[0]};
  const WeightId rate = d.vector("delta_decay", c.value_heads);
  const WeightId bias =
      d.graph.add_weight(*d.tensors.bias("delta_decay", c.value_heads, Bias::required));
  const Operand y =
      d.graph.gated_delta("delta", inputs, rate, bias,
                          {c.tiled ? TENON_HEADS_TILED : TENON_HEADS_GROUPED, c.key_heads});
  return d.graph.activation("gated_delta", wide[1], d.rms_norm("delta_norm", y, c.value_dim),
                            {TENON_ACTIVATION_SILU});
}

}  // namespace

Operand build_qwen3_5(Decoder& d) {
  const std::vector<bool>& recurrent = d.config.delta.layers;
  Operand x = d.embed_tokens();
  for (uint32_t layer = 0; layer < d.config.layers; ++layer) {
    d.enter_layer(layer);
    const Operand normed = d.rms_norm("attention_norm", x);
    x = layer < recurrent.size() && recurrent[layer]
            ? d.add_attention(x, delta_net(d, normed), Bias::optional, "delta_output")
            : d.add_attention(x, gated_attention(d, normed));
    x = d.graph.add("ffn_residual", x, feed_forward(d, d.rms_norm("ffn_norm", x)));
  }
  d.enter_layer(std::nullopt);
  return d.head(d.rms_norm("final_norm", x));
}

}  // namespace tenon
