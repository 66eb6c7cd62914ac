// The graph of Qwen4.

#include <cmath>

#include <fmt/core.h>

#include "core/graph/float_rows.hpp"
#include "core/models/families/qwen3_5.hpp"
#include "core/models/families/qwen4/qwen4.hpp"
#include "core/models/mlp.hpp"

namespace tenon {
namespace {

using Config = Qwen4Config;

/// An RMS norm of each stream, whose gain differs among them.
Operand stream_norm(ModelBuilder& m, const std::string& role, Operand streams) {
  const Operand normed = m.unweighted_norm(role, streams, m.config.hidden);
  return m.graph.mul_by_vector(role + "_gain", normed, m.vector(role, streams.columns));
}

struct GatedRead {
  Operand x;
  Operand injection;  ///< For each stream, half the weight with which the block's result joins it.
};

/// The mean of the streams, each gated by column. The head injects nothing.
GatedRead read_streams(ModelBuilder& m, const std::string& role, Operand streams, bool is_head) {
  const auto& c = m.config.own<Config>();
  const Operand normed = stream_norm(m, role + "_norm", streams);
  const std::vector<Operand> products =
      is_head ? std::vector{m.project(role + "_down", normed, c.gate_rank)}
              : m.project(role + "_down_inject", normed,
                          {{role + "_down", c.gate_rank}, {role + "_inject", c.streams}});
  const auto activate = [&](const std::string& name, Operand x, uint32_t function) {
    return m.graph.activation(role + name, m.scale(role + name + "_scale", x, 1.0 / c.streams), {},
                              {function});
  };
  const Operand logits = m.project(
      role + "_up", activate("_silu", products[0], TENON_ACTIVATION_SILU), streams.columns);
  const Operand gated =
      m.graph.activation(role + "_gated", logits, normed, {TENON_ACTIVATION_SIGMOID});
  const uint32_t width = m.config.hidden;
  Operand sum = gated.slice(0, width);
  for (uint32_t i = 1; i < c.streams; ++i)
    sum = m.graph.add(fmt::format("{}_sum_{}", role, i), sum, gated.slice(i * width, width));
  return {m.scale(role + "_mean", sum, 1.0 / c.streams),
          is_head ? Operand{} : activate("_injection", products[1], TENON_ACTIVATION_SIGMOID)};
}

Operand gated_residual(ModelBuilder& m, const std::string& name, Operand streams,
                       const std::function<Operand(Operand)>& block) {
  const auto [x, injection] = read_streams(m, name + "_streams", streams, false);
  const Operand weights = m.scale(name + "_weights", injection, 2);
  return m.graph.add(name + "_residual", streams,
                     m.graph.mix(name + "_result", block(x), weights, {1}));
}

/// The blocks of tokens that each row attends to.
Operand select_blocks(ModelBuilder& m, Operand x) {
  const auto& c = m.config.own<Config>();
  const auto products =
      m.project("index_query_key", x,
                {{"index_query", c.index_heads * c.index_dim}, {"index_key", c.index_dim}});
  const WeightId frequencies = m.frequencies(m.fixed_frequencies());
  const tenon_rope_attributes rope{TENON_ROPE_HALVES, c.index_dim,
                                   static_cast<float>(m.config.rope.attention_factor)};

  // A running mean, which is a block's own in its last row.
  Operand key = products[1];
  if (c.index_block > 1) {
    const WeightId mean =
        m.graph.add_constant(1.0F / static_cast<float>(c.index_block), c.index_block * c.index_dim);
    key = m.graph.causal_conv1d("index_mean", key, {mean}, {c.index_block});
  }
  key = m.graph.strided_rope("index_key_rope", m.rms_norm("index_key_norm", key), frequencies,
                             {rope, c.index_block});
  const PoolId pool = m.cache_latents("index_write", key, {.stride = c.index_block});
  const Operand queries = m.rms_norm("index_query_norm", products[0], c.index_dim);
  return m.graph.indexer("indexer", m.graph.rope("index_query_rope", queries, frequencies, rope),
                         {}, pool, {c.index_budget / c.index_block});
}

/// A latent cache holds each value beside its key, so that any token's can be read alone.
Operand sparse_attention(ModelBuilder& m, Operand x) {
  const Operand selection = select_blocks(m, x);
  return gated_attention(m, x, [&](const Heads& heads) {
    const uint32_t kv_heads = m.config.kv_heads;
    const Operand entries = m.graph.concat("entries", {heads.values, heads.keys}, kv_heads);
    const PoolId pool = m.cache_latents("latent_write", entries, {.heads = kv_heads});
    const tenon_latent_attention_attributes op{.heads = m.config.heads,
                                               .value_dim = m.config.head_dim,
                                               .scale = m.attention_scale(),
                                               .block = m.config.own<Config>().index_block};
    return m.graph.latent_attention("attention", heads.queries, pool, op, {selection}).y;
  });
}

/// A convolution whose taps are an n-gram apart. Zeros fill the gaps.
Operand dilated_convolution(ModelBuilder& m, Operand x) {
  const auto& c = m.config.own<Config>();
  const Tensor stored = m.tensors.weight("ngram_filter", x.columns, c.ngram_taps);
  const uint32_t taps = (c.ngram_taps - 1) * c.ngram_size + 1;
  const Tensor filter =
      computed_tensor(stored.name, 1, taps * x.columns, [stored, taps, gap = size_t{c.ngram_size}] {
        const std::vector<float> by_channel = float_rows(stored, 0, stored.rows);
        std::vector<float> by_tap(size_t{taps} * stored.rows);
        for (size_t i = 0; i < by_channel.size(); ++i)
          by_tap[i % stored.columns * gap * stored.rows + i / stored.columns] = by_channel[i];
        return by_tap;
      });
  return m.graph.causal_conv1d("ngram_filter", x, {m.add_weight(filter)}, {taps});
}

/// Each stream takes the n-grams' value as far as it matches their key.
Operand add_ngrams(ModelBuilder& m, Operand streams, uint32_t layer) {
  const uint32_t width = m.config.hidden;
  const auto products = m.project("ngram_key_value", look_up_ngrams(m, layer),
                                  {{"ngram_key", streams.columns}, {"ngram_value", width}});
  const Operand key = stream_norm(m, "ngram_key_norm", products[0]);
  const Operand matches =
      m.graph.mul("ngram_matches", key, stream_norm(m, "ngram_query_norm", streams));
  const Operand scores =
      m.scale("ngram_scores", m.graph.sum("ngram_sums", matches, {width}), 1 / std::sqrt(width));
  const Operand roots =
      m.graph.activation("ngram_roots", scores, {}, {TENON_ACTIVATION_SIGNED_SQRT, 1e-6F});
  const Operand gates = m.graph.activation("ngram_gates", roots, {}, {TENON_ACTIVATION_SIGMOID});
  const Operand gated = m.graph.mix("ngram_gated", products[1], gates, {1});
  const Operand filtered = dilated_convolution(m, stream_norm(m, "ngram_filter_norm", gated));
  const Operand result =
      m.graph.add("ngram_result", gated,
                  m.graph.activation("ngram_silu", filtered, {}, {TENON_ACTIVATION_SILU}));
  return m.graph.add("ngram_residual", streams, result);
}

Operand mix_tokens(ModelBuilder& m, Operand x, uint32_t layer) {
  if (!m.config.is_recurrent(layer))
    return m.project("attention_output", sparse_attention(m, x), m.config.hidden);
  const uint32_t gate =
      m.config.own<Config>().has_sigmoid_gate ? TENON_ACTIVATION_SIGMOID : TENON_ACTIVATION_SILU;
  return m.project("delta_output", gated_delta_net(m, x, gate), m.config.hidden);
}

}  // namespace

Operand build_qwen4(ModelBuilder& m) {
  const auto& c = m.config.own<Config>();
  Operand streams = m.graph.concat("streams", std::vector(c.streams, m.embed_tokens()));
  for (uint32_t layer = 0; layer < m.config.layers; ++layer) {
    m.enter_layer(layer);
    if (c.ngram_layers.contains(layer)) streams = add_ngrams(m, streams, layer);
    streams =
        gated_residual(m, "attention", streams, [&](Operand x) { return mix_tokens(m, x, layer); });
    streams = gated_residual(m, "ffn", m.select_output_rows("select_streams", streams),
                             [&](Operand x) { return mlp_or_moe(m, x); });
  }
  m.enter_layer(std::nullopt);
  return m.head(read_streams(m, "head_streams", streams, true).x);
}

}  // namespace tenon
