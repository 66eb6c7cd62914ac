// The graph of DeepSeek V4. Each token caches one vector, which is both key and value of all heads.

#include <algorithm>
#include <cmath>
#include <set>

#include "core/graph/float_rows.hpp"
#include "core/models/families/deepseek4/deepseek4.hpp"
#include "core/models/mlp.hpp"
#include "core/models/rope_frequencies.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

using Config = Deepseek4Config;

/// `x * factors + offsets`, as a product by a diagonal matrix.
Operand scale_and_shift(ModelBuilder& m, const std::string& name, Operand x,
                        std::function<std::vector<float>()> factors, const Tensor& offsets) {
  const uint32_t size = x.columns;
  const Tensor diagonal = computed_tensor(name, size, size, [size, factors = std::move(factors)] {
    const std::vector<float> own = factors();
    std::vector<float> matrix(size_t{size} * size);
    for (size_t i = 0; i < size; ++i) matrix[i * size + i] = own[i];
    return matrix;
  });
  return m.graph.linear(name, x, {m.add_weight(diagonal), m.add_weight(offsets)});
}

/// How one block reads the streams, and how it writes them.
struct Mixing {
  Operand pre;
  Operand post;
  Operand comb;
};

/// The head has only `pre`.
Mixing mixing_weights(ModelBuilder& m, const std::string& role, Operand streams, bool is_head) {
  const auto& c = m.config.own<Config>();
  const uint32_t n = c.streams;
  const uint32_t gates = is_head ? n : 2 * n;
  const uint32_t all = is_head ? n : gates + n * n;
  const Operand raw =
      m.project(role, m.unweighted_norm(role + "_norm", streams, streams.columns), all);
  const auto scale_of_each = [n, all,
                              scales = m.tensors.weight(role + "_scale", 1, is_head ? 1 : 3)] {
    const std::vector<float> by_part = read_floats(scales);
    std::vector<float> factors(all);
    for (uint32_t i = 0; i < all; ++i) factors[i] = by_part[std::min(i / n, 2U)];
    return factors;
  };
  const Operand logits = scale_and_shift(m, role + "_logits", raw, scale_of_each,
                                         m.tensors.weight(role + "_base", 1, all));

  // pre is a sigmoid plus epsilon, and post is twice a sigmoid.
  std::vector<float> factors(gates, 2);
  std::vector<float> offsets(gates, 0);
  std::fill_n(factors.begin(), n, 1.0F);
  std::fill_n(offsets.begin(), n, c.mixing_epsilon);
  const Operand gated = scale_and_shift(
      m, role + "_gates",
      m.graph.activation(role + "_sigmoid", logits.slice(0, gates), {}, {TENON_ACTIVATION_SIGMOID}),
      [factors] { return factors; }, tensor_from_floats(role, offsets));
  if (is_head) return {gated};
  return {gated.slice(0, n), gated.slice(n, n),
          m.graph.softmax(role + "_sinkhorn", logits.slice(gates, n * n),
                          {n, c.sinkhorn_iterations, c.mixing_epsilon})};
}

/// Runs a block on a mix of the streams, and adds its result to each of their new mixes.
Operand hyper_connect(ModelBuilder& m, const std::string& name, Operand streams,
                      const std::function<Operand(Operand)>& block) {
  const uint32_t count = m.config.own<Config>().streams;
  const auto [pre, post, comb] = mixing_weights(m, name + "_mixing", streams, false);
  const Operand y =
      block(m.rms_norm(name + "_norm", m.graph.mix(name + "_input", streams, pre, {count})));
  const Operand kept = m.graph.mix(name + "_streams", streams, comb, {count});
  return m.graph.add(name + "_residual", kept, m.graph.mix(name + "_result", y, post, {1}));
}

class Attention {
 public:
  Attention(ModelBuilder& m, uint32_t layer)
      : m_(m),
        c_(m.config.own<Config>()),
        compression_(c_.compression[layer]),
        frequencies_(compression_.stride != 0
                         ? m.fixed_frequencies()
                         : rope_frequencies({c_.window_theta, m.config.rope.dimensions})) {}

  Operand operator()(Operand x) {
    const uint32_t heads = m_.config.heads;
    const uint32_t dim = m_.config.head_dim;
    const auto products = m_.project("qkv", x, {{"query_down", c_.query_rank}, {"latent", dim}});
    const Operand query_latent = m_.rms_norm("query_down_norm", products[0]);
    const Operand queries = rotate(
        "query_rope",
        m_.unweighted_norm("query_norm", m_.project("query_up", query_latent, heads * dim), dim),
        dim);
    const PoolId window = m_.cache_latents(
        "latent_write", rotate("latent_rope", m_.rms_norm("latent_norm", products[1]), dim),
        {.window = c_.window});

    tenon_latent_attention_attributes op{heads, dim, m_.attention_scale(), c_.window};
    LatentResult result = m_.graph.latent_attention("attention", queries, window, op,
                                                    {.sinks = m_.vector("sinks", heads)});
    if (compression_.stride != 0) {
      LatentInputs inputs{.continues = result};
      if (compression_.is_sparse) inputs.selection = select_entries(x, query_latent);
      op.window = 0;
      op.block = compression_.is_sparse ? 1 : 0;
      result = m_.graph.latent_attention("compressed_attention", queries,
                                         compress("compressor", x, dim), op, inputs);
    }

    // The values are rotated too, so the result is rotated back.
    for (float& frequency : frequencies_) frequency = -frequency;
    const Operand y = rotate("result_rope", result.y, dim);
    const Operand reduced =
        m_.multiply_heads("output_down", y,
                          m_.tensors.stack("output_down", c_.output_groups, c_.output_rank,
                                           y.columns / c_.output_groups));
    return m_.project("attention_output", reduced, m_.config.hidden);
  }

 private:
  /// RoPE turns the end of each head. A frequency of 0 leaves a pair as it is.
  Operand rotate(const std::string& name, Operand x, uint32_t dim, uint32_t stride = 1) {
    std::vector<float> padded(std::max<size_t>(dim / 2, frequencies_.size()) - frequencies_.size());
    padded.insert(padded.end(), frequencies_.begin(), frequencies_.end());
    const WeightId weight = m_.frequencies(std::move(padded));
    const tenon_rope_attributes op{TENON_ROPE_ADJACENT, dim, 1};
    return stride == 1 ? m_.graph.rope(name, x, weight, op)
                       : m_.graph.strided_rope(name, x, weight, {op, stride});
  }

  PoolId compress(const std::string& role, Operand x, uint32_t dim) {
    const auto [stride, overlaps] = compression_;
    const uint32_t width = overlaps ? 2 * dim : dim;
    const auto products = m_.project(role, x, {{role + "_value", width}, {role + "_gate", width}});
    const Tensor bias =
        reshaped(m_.tensors.weight(role + "_position", stride, width), stride * width);
    const Operand pooled = m_.graph.compress(role + "_pool", products[0], products[1],
                                             m_.add_weight(bias), {stride, overlaps});
    const Operand entries =
        rotate(role + "_rope", m_.rms_norm(role + "_norm", pooled), dim, stride);
    return m_.cache_latents(role + "_write", entries, {.stride = stride});
  }

  /// The scores' constant factors are left out, since they change no order.
  Operand select_entries(Operand x, Operand query_latent) {
    const PoolId pool = compress("index", x, c_.index_dim);
    const Operand queries = rotate(
        "index_query_rope", m_.project("index_query", query_latent, c_.index_heads * c_.index_dim),
        c_.index_dim);
    return m_.graph.indexer("indexer", queries, m_.project("index_weights", x, c_.index_heads),
                            pool, {c_.index_top_k});
  }

  ModelBuilder& m_;
  const Config& c_;
  Config::Compression compression_;
  std::vector<float> frequencies_;
};

/// Each token's experts. Backends trust these, so they are checked as they are read.
Tensor hashed_experts(ModelBuilder& m) {
  const ExpertConfig& experts = m.config.experts;
  const Tensor stored = m.tensors.weight("hashed_experts", m.config.vocabulary, experts.top_k);
  Tensor table = as_floats(stored);
  table.read = [stored, count = static_cast<float>(experts.count),
                source = std::string(m.source())](size_t first_row, std::span<std::byte> out) {
    const size_t rows = out.size() / sizeof(float) / stored.columns;
    const std::vector<float> ids = float_rows(stored, first_row, rows);
    for (size_t row = 0; row < rows; ++row) {
      const std::set own(&ids[row * stored.columns], &ids[row * stored.columns] + stored.columns);
      if (own.size() == stored.columns && *own.begin() >= 0 && *own.rbegin() < count) continue;
      fail(ErrorKind::invalid_file, "{}: {} must give token {} different experts below {}", source,
           stored.name, first_row + row, count);
    }
    std::ranges::copy(std::as_bytes(std::span(ids)), out.begin());
  };
  return table;
}

Operand feed_forward(ModelBuilder& m, Operand x, uint32_t layer) {
  const auto& c = m.config.own<Config>();
  MoeOptions options{.activation = {{TENON_ACTIVATION_CLAMPED_SILU, c.swiglu_limit}}};
  if (c.routes_by_hash[layer]) {
    const Operand ids =
        m.graph.embed("hashed_experts", m.add_weight(hashed_experts(m)), {TENON_EMBED_BY_TOKEN});
    options.expert_ids = m.select_output_rows("select_experts", ids);
  }
  m.tensors.ignore("image_selection");
  return mlp_or_moe(m, x, options);
}

}  // namespace

Operand build_deepseek4(ModelBuilder& m) {
  const uint32_t count = m.config.own<Config>().streams;
  Operand streams = m.graph.concat("streams", std::vector(count, m.embed_tokens()));
  for (uint32_t layer = 0; layer < m.config.layers; ++layer) {
    m.enter_layer(layer);
    streams = m.select_output_rows("select_streams",
                                   hyper_connect(m, "attention", streams, Attention(m, layer)));
    streams =
        hyper_connect(m, "ffn", streams, [&](Operand x) { return feed_forward(m, x, layer); });
  }
  m.enter_layer(std::nullopt);
  const Operand weights = mixing_weights(m, "head_mixing", streams, true).pre;
  return m.head(m.rms_norm("final_norm", m.graph.mix("head_input", streams, weights, {count})));
}

}  // namespace tenon
